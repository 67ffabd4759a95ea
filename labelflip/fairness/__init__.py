"""Metrics and their intervals, from groups, labels and a model's probabilities alone."""
