"""A few labels weight the views and score the instances."""
