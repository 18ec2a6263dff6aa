# Searches the defaults for nodes across the suite's graphs (docs/reference/sweeps.md). Import the graphs first:
#
#   python -m benchmarks.suite runs/suite --methods
#   pgcl sweep configs/sweep/defaults.yaml out=runs/defaults tracking.enabled=false
task:
  kind: node
tracking:
  max_graph_mb: 0
sweep:
  num_samples: 100
  shots: {1: 4, 5: 1}
  reduction: 6
  num_encoders: 3
  space:
    pretrain.walk_positives: [0.5, 0]
    pretrain.fine_share: [null, 0]
    pretrain.cross_view: [true, false]
    prompt.semantic_weight: {low: 0.2, high: 5, log: true}
    prompt.walks_weight: {low: 0.1, high: 1.5, log: true}
    prompt.communities_weight: {low: 0.7, high: 4, log: true}
    prompt.roles_gain: {low: 1, high: 4, log: true}
    prompt.min_structure: {low: 0.02, high: 0.2, log: true}
    prompt.max_structure: {low: 0.5, high: 0.95}
    prompt.assumed_homophily: {low: 0.5, high: 0.95}
    prompt.homophily_threshold: {low: 0.2, high: 0.55}
    prompt.weight_penalty: {low: 0.3, high: 3, log: true}
    prompt.refinement_weight: {low: 2, high: 15, log: true}
    prompt.refinement_sharpness: {low: 8, high: 40, log: true}
    prompt.refinement_locality: {low: 1, high: 4}
    prompt.refinement_fade: {low: 0.35, high: 0.9}
    prompt.shrinkage: {low: 1, high: 8, log: true}
  families:
    citation:
      - Cora
      - CiteSeer
      - PubMed
      - DBLP
      - runs/suite/graphs/arxiv2023
    webkb:
      - Cornell
      - Texas
      - Wisconsin
    wikipedia:
      - Chameleon
      - runs/suite/graphs/chameleon_directed
      - runs/suite/graphs/crocodile
    topics:
      - runs/suite/graphs/wiki
      - runs/suite/graphs/uai
      - runs/suite/graphs/wordnet
    purchases:
      - runs/suite/graphs/amazon_computers
    social:
      - runs/suite/graphs/blogcatalog
      - runs/suite/graphs/github_devs
      - runs/suite/graphs/lastfm_asia
      - runs/suite/graphs/twitch
      - runs/suite/graphs/polblogs
    activity:
      - runs/suite/graphs/telegram
      - runs/suite/graphs/airports_usa
      - runs/suite/graphs/tolokers
      - runs/suite/graphs/t_enron
      - runs/suite/graphs/t_bitcoin_otc
    typed:
      - runs/suite/graphs/acm_hetero
      - runs/suite/graphs/imdb_hetero
      - runs/suite/graphs/freebase_hetero
