"""Job ads: history, per-job history, epoch history, and listings of the queue."""
