"""`pgcl run`, `pretrain`, `evaluate`, `info` and `ui`."""
