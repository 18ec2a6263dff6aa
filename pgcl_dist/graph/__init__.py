"""Graph stores, and the ways into them."""
