# The four sets of graphs, five-shot, over the default space for graphs (docs/reference/sweeps.md).
task:
  kind: graph
sweep:
  datasets: [PROTEINS, ENZYMES, COX2, BZR]
  num_samples: 20
