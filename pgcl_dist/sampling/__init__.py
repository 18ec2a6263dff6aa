"""From seeds to batches of induced ego subgraphs, and the arithmetic that a batch offers the encoder."""
