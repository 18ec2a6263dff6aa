"""What PGCL is compared against, on the very same tasks. Unlike PGCL, these hold the graph in memory."""
