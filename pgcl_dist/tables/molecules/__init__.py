"""Molecules as a set of graphs. Only this folder imports RDKit, which is an optional extra."""
