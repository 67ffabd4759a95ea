"""Child processes, and the supervision of a job that runs in one."""
