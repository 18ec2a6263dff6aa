"""The GNN encoder: its model, loss and training, its frozen form, and its embeddings of a graph."""
