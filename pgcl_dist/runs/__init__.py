"""Runs: their folders, their records in MLflow, where they compute, and the encoders that they leave."""
