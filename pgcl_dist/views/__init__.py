"""Label-free descriptions of each node or graph. `registry.py` lists them."""
