"""Reports. Each is the module of its name, with `report(ledger, question) -> Table`."""

REPORTS = ("usage", "wait", "queue", "efficiency", "jobsets", "cost")
