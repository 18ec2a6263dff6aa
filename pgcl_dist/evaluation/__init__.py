"""All that holds labels out: tasks, episodes, metrics and estimates."""
