# The paper's loss and head, with none of our additions.
# On a heterophilous graph a sum readout loses the node's own features, so the semantic view reads the seed.
data:
  name: Texas
task:
  kind: node
model:
  backbone: gcn
  hidden_channels: 512
  num_layers: 1
  activation: tanh
  smoothing: 0
  semantic_readout: seed
  contextual_readout: sum
  projection_head: true
  feature_scaling: unit
pretrain:
  steps: 30
  batch_size: 256
  learning_rate: 0.002
  temperature: 3.0
  contextual_weight: 0.1
  feature_mask: 0.5
  edge_drop: 0.5
  soft_positives: 0.0
  cross_view: false
prompt:
  kind: vectors
  alpha: lambda
