# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.
data:
  name: CiteSeer
pretrain:
  steps: 100
  temperature: 0.5
task:
  kind: link
prompt:
  kind: adaptive
  temperature: 0.378
  learning_rate: 0.00751
  epochs: 100
  diffusion: 10
  components: 128
sweep:
  num_samples: 20
  labels_read: 227
