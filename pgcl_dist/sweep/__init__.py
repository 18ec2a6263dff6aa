"""Searching the settings: the space, the trials, the winner and the results."""
