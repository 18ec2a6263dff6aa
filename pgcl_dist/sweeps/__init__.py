"""Searching the settings. `run.py` runs what `plan.py` has checked.

The name is plural because importing a package `sweep` would replace the function `pgcl_dist.sweep`.
"""
