# Copied from Tables 1 to 5 of the paper (arXiv 2310.10362). None of it was measured here.
- title: Citation graphs
  kind: node
  shots: 1
  datasets: [Cora, CiteSeer, PubMed, DBLP]
  figures:
    accuracy:
      PGCL: [57.51, 48.12, 59.94, 49.07]
      MVGRL: [56.02, 46.25, 54.29, 45.14]
      GPPT: [51.63, 42.89, 50.98, 39.48]
    tuned_parameters:
      PGCL: [256, 256, 256, 256]
      GCN: [18430, 474752, 64384, 210304]  # Cora's is as printed
      GRACE: [896, 1536, 768, 1024]
      MVGRL: [3584, 3072, 1536, 2048]
- title: Web graphs
  kind: node
  shots: 1
  datasets: [Chameleon, Cornell, Texas, Wisconsin]
  figures:
    accuracy:
      PGCL: [30.45, 39.52, 40.17, 47.48]
      H2GCN: [26.95, 28.38, 34.37, 35.21]
      MVGRL: [26.45, 26.23, 24.55, 25.82]
      GPPT: [25.05, 27.57, 22.96, 30.44]
- title: Sets of graphs
  kind: graph
  shots: 5
  datasets: [PROTEINS, ENZYMES, COX2, BZR]
  figures:
    accuracy:
      PGCL: [67.16, 26.27, 63.99, 65.13]
      InfoGraph: [54.12, 20.90, 54.04, 57.57]
- title: Links
  kind: link
  datasets: [Cora, CiteSeer, PubMed]
  figures:
    auc:
      PGCL: [92.70, 94.53, 94.86]
      PGCL with no prompt: [84.56, 75.13, 88.25]
      MVGRL: [88.21, 89.95, 91.43]
    ap:
      PGCL: [92.81, 94.62, 94.74]
      PGCL with no prompt: [85.62, 77.38, 89.67]
      MVGRL: [89.61, 89.37, 94.66]
