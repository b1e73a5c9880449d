"""Speed, beside each peer in the same run. See docs/performance.md."""
