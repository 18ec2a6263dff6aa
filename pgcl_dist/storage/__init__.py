"""Whole-or-absent writes, manifests, memory-mapped arrays, the cache and S3."""
