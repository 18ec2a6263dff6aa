# The eight node datasets, one-shot, over the default space for nodes (docs/sweeps.md).
task:
  kind: node
sweep:
  datasets: [Cora, CiteSeer, PubMed, DBLP, Chameleon, Cornell, Texas, Wisconsin]
  num_samples: 50
  # A pool holds 20 labels a class at most, so a smaller lead over the default is mostly noise.
  margin: 1.0
