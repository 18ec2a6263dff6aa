"""What a sweep decides and remembers. Ray Tune only runs its trials (`cluster.tuning`)."""
