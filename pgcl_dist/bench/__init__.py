"""Baselines and the results tables. Only `pgcl reproduce` imports this."""
