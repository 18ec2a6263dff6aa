# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.
data:
  name: Chameleon
pretrain:
  steps: 100
  learning_rate: 0.01
  temperature: 0.5
  soft_positives: 0.5
  cross_view: true
task:
  kind: node
prompt:
  kind: vectors
  alpha: 0.3
  temperature: 0.142
  learning_rate: 0.0282
  epochs: 20
  center: true
  diffusion: 20
  refinement: 0
  refinement_weight: 1.89
sweep:
  num_samples: 90
  labels_read: 100
