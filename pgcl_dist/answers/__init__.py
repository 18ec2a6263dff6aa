"""From a frozen encoder and a few labels to tables: suggestions, predictions, links and embeddings."""
