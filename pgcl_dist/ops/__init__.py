"""Kernels and linear algebra. Nothing here knows of stores, tasks or labels."""
