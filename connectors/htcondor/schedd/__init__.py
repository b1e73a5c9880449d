"""The live queue, from the schedd."""
