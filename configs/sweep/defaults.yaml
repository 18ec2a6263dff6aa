# Asks whether any setting near the defaults is better on the eight node datasets together (docs/sweeps.md).
task:
  kind: node
sweep:
  datasets: [Cora, CiteSeer, PubMed, DBLP, Chameleon, Cornell, Texas, Wisconsin]
  shared: true
  num_samples: 18
  num_encoders: 3
  num_tasks: 60
  space:
    model.feature_scaling: [auto, tfidf]
    pretrain.walk_positives: [null, 0, 1]
    pretrain.fine_share: [null, 0, 0.75]
    prompt.refinement: [5, 10]
    prompt.refinement_weight: [3, 6, 20]
    prompt.diffusion: [3, 10]
    prompt.components: [null, 32, 128]
