"""The work behind the commands: opening their inputs, running the pipeline, and logging the result."""
