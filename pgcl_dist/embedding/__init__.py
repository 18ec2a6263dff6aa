"""The frozen encoder's output for every node or graph."""
