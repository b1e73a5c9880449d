"""HTCondor: event logs, history and the schedd."""
