"""What a job finds out beside its ranking."""
