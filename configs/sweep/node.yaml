# The eight node datasets, one-shot: three encoders each, under the default space for nodes (docs/sweeps.md).
task:
  kind: node
sweep:
  datasets: [Cora, CiteSeer, PubMed, DBLP, Chameleon, Cornell, Texas, Wisconsin]
  num_samples: 90
  num_encoders: 3
  space:
    model.hidden_channels: [128, 256]
    model.feature_scaling: [auto, tfidf]
    pretrain.steps: [100, 200]
  # A pool holds 20 labels a class at most, so a smaller lead over the default is mostly noise.
  margin: 1.0
