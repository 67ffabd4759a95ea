"""Ranks the training labels to correct so that a model treats groups fairly."""
