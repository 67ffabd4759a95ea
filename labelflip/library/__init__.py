"""What a Python program calls: `rank`, `Review`, and the `Client` that has a service do the same."""
