# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.
data:
  name: DBLP
pretrain:
  steps: 100
  learning_rate: 0.01
  temperature: 0.5
  soft_positives: 0.5
  cross_view: true
task:
  kind: node
sweep:
  num_samples: 90
  labels_read: 80
