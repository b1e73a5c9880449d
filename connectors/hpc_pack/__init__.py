"""Microsoft HPC Pack, polled through its REST API."""
