"""The fault campaign. `python -m tests.campaign --help` runs it at any size."""
