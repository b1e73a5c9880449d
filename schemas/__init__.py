"""Facts, records and stored formats. Imports nothing else of jobledger."""
