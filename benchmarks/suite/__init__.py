"""The suite of labelled node graphs. `__main__.py` says how to run it."""
