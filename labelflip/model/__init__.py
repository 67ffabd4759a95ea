"""The logistic model: its design matrix, objective, solver and fairness metrics."""
