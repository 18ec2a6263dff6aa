"""Made-up tables for the docs: a file for each job, whose `tables` are always the same."""
