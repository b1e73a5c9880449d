"""From facts to records: the timeline function, the shared step and its two runners."""
