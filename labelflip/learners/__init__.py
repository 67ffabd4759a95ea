"""Models: labels in, probabilities out."""
