"""Watch a Slurm job: ask the scheduler about it, and reach its nodes."""
