# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.
data:
  name: Wisconsin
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
  temperature: 0.167
  learning_rate: 0.00401
  epochs: 10
  diffusion: 20
  refinement: 5
  refinement_weight: 15.9
  components: 16
  homophily: null
sweep:
  num_samples: 90
  labels_read: 58
