"""Azure Batch, polled through its REST API."""
