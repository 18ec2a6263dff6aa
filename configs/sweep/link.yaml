# The three link tasks, each split on its own validation edges, over the default space for links (docs/reference/sweeps.md).
task:
  kind: link
sweep:
  datasets: [Cora, CiteSeer, PubMed]
  splits: 2
  num_samples: 8
