"""Logistic regression, which can also tell what a flip will do, and refit many sets of labels at once."""
