"""The commands as Python functions: the only place where the parts are wired together."""
