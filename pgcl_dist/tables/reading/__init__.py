"""One view of a table, whatever format it came in."""
