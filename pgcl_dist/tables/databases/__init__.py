"""A whole database as the tables of one import: its keys say which are types, and which relations."""
