"""Orders the labels to flip, and finds how many it takes."""
