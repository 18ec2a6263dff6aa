"""Few-shot tasks, and the prompts that solve them on frozen embeddings."""
