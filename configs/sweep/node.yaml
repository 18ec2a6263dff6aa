# The eight node datasets, one-shot, over the default space for nodes (docs/reference/sweeps.md).
task:
  kind: node
sweep:
  datasets: [Cora, CiteSeer, PubMed, DBLP, Chameleon, Cornell, Texas, Wisconsin]
  num_samples: 20
