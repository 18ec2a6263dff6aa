"""Text through a sentence-embedding model. Only `model.py` imports its libraries, an optional extra."""
