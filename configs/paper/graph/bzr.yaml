# The paper's loss and head, with none of our additions.
data:
  name: BZR
task:
  kind: graph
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
  steps: 60
  batch_size: 128
  learning_rate: 0.003
  temperature: 1.0
  contextual_weight: 1.0
  feature_mask: 0.2
  edge_drop: 0.2
  soft_positives: 0.0
  cross_view: false
prompt:
  kind: vectors
  alpha: lambda
