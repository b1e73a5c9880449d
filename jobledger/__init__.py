"""Live, exact job accounting for HTCondor, Slurm, Azure Batch and HPC Pack."""

from jobledger.compiled import prefer_source_if_needed

prefer_source_if_needed()
