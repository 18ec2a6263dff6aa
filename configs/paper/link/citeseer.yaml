# The paper's loss and head, with none of our additions.
data:
  name: CiteSeer
task:
  kind: link
model:
  backbone: gcn
  hidden_channels: 64
  num_layers: 2
  activation: tanh
  smoothing: 0
  semantic_readout: sum
  contextual_readout: sum
  projection_head: true
  feature_scaling: unit
pretrain:
  steps: 60
  batch_size: 256
  learning_rate: 0.002
  temperature: 0.5
  contextual_weight: 1.0
  feature_mask: 0.5
  edge_drop: 0.5
  soft_positives: 0.0
  cross_view: false
prompt:
  kind: vectors
  alpha: lambda
