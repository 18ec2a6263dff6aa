# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.
data:
  name: PubMed
pretrain:
  steps: 100
  temperature: 0.5
task:
  kind: link
sweep:
  num_samples: 20
  labels_read: 2216
