"""The work that a child process does. It reads and writes files, and never opens the database."""
