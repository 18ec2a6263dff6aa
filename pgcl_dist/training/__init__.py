"""The one training loop, its checkpoints, and embedding with its result."""
