# The three link tasks, on the validation edges of split 0, over the default space for links (docs/sweeps.md).
task:
  kind: link
sweep:
  datasets: [Cora, CiteSeer, PubMed]
  num_samples: 20
  # A smaller lead over the default on a few hundred edges is mostly noise.
  margin: 0.2
