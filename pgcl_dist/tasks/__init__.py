"""What is predicted: a file a kind of task, each with its instances, split and metrics."""
