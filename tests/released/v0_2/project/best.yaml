# Found by `pgcl sweep`. `pgcl run` and `pgcl evaluate` take it as it is.
data:
  name: /data/project/stores/shops
sampler:
  num_neighbors:
  - 3
  - 3
  order: ids
model:
  hidden_channels: 8
  embedding: auto
pretrain:
  steps: 10
  batch_size: 33
  learning_rate: 0.01
  temperature: 0.5
  semantic_weight: null
  soft_positives: 0.5
  cross_view: true
  walk_positives: null
  fine_share: null
  fine_temperature: 0.2
task:
  kind: node
  type: ''
  num_tasks: 10
prompt:
  edition: 3
  structure: null
sweep:
  num_samples: 12
  labels_read: 27
