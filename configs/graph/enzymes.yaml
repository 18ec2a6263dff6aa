# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.
data:
  name: ENZYMES
model:
  backbone: gin
  hidden_channels: 32
  num_layers: 3
  activation: relu
  smoothing: 0
  semantic_readout: sum
  contextual_readout: sum
  projection_head: true
  feature_scaling: standard
pretrain:
  steps: 100
  batch_size: 128
  feature_mask: 0.2
  edge_drop: 0.2
task:
  kind: graph
  shots: 5
  val_shots: 5
prompt:
  kind: adaptive
  temperature: 0.283
  learning_rate: 0.17
  epochs: 40
  views:
  - contextual
  - input
  - distribution
  shrinkage: 0.229
  bandwidth: 1.0
sweep:
  num_samples: 80
  labels_read: 120
