"""Records, files and the running of jobs."""
