"""Between a stored review and the library: requests, verdicts as they arrive, and the work of a child."""
