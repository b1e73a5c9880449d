"""Slurm: completion feeds, `sacct` and `squeue`."""
