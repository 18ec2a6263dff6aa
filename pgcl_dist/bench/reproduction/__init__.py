"""The results page: which cells it has, measuring them once each, and writing them out."""
