"""Edges that are not written one a row. Each file here turns one such shape into tables that are."""
