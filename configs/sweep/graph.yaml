# The four sets of graphs, five-shot, over the default space for graphs (docs/sweeps.md).
task:
  kind: graph
sweep:
  datasets: [PROTEINS, ENZYMES, COX2, BZR]
  num_samples: 80
  # A pool holds 20 labels a class at most, so a smaller lead over the default is mostly noise.
  margin: 1.0
