"""Live, exact job accounting for HTCondor, Slurm, Azure Batch and HPC Pack."""
