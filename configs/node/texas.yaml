# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.
data:
  name: Texas
model:
  hidden_channels: 256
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
  kind: adaptive
  temperature: 0.463
  learning_rate: 0.00595
  epochs: 20
  diffusion: 20
  refinement: 2
  refinement_weight: 9.2
  components: 32
  homophily: 0.02
sweep:
  num_samples: 90
  labels_read: 43
