# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.
data:
  name: CiteSeer
model:
  hidden_channels: 128
  feature_scaling: tfidf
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
  alpha: attention
  temperature: 0.897
  learning_rate: 0.00314
  epochs: 10
  center: false
  diffusion: 3
  refinement: 5
  refinement_weight: 9.65
sweep:
  num_samples: 90
  labels_read: 120
