"""The metrics that are read from the ledger."""

from typing import Final

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from jobledger.metrics import REGISTRY
from jobledger.schemas.records import FOREVER
from jobledger.store.expiry import EXPIRED
from jobledger.store.ledger import Ledger

# Name, meaning, and a query for a value per source.
_GAUGES: Final = (
    (
        "source_covered_timestamp_seconds",
        "Up to when the ledger holds all that the source did.",
        "SELECT source, max(covered_to) / 1000 FROM raw_coverage GROUP BY source",
    ),
    ("rejects", "Records not understood.", "SELECT source, count() FROM rejects GROUP BY source"),
    (
        "gaps",
        "Stretches of input known to be missing.",
        f"SELECT source, countIf(stream != '{EXPIRED}') FROM gaps GROUP BY source",
    ),
    (
        "open_jobs",
        "Jobs that have not ended.",
        f"""SELECT source, count() FROM ledger FINAL
        WHERE kind = 'job' AND last_at = {FOREVER} GROUP BY source""",
    ),
)


class LedgerGauges(Collector):
    """A scrape gets the latest reading, so that it is quick also while ClickHouse is away."""

    def __init__(self, ledger: Ledger, configured: list[str]) -> None:
        self._ledger, self._configured = ledger, configured
        self._families: list[GaugeMetricFamily] = []

    def refresh(self) -> None:
        readings = [dict(self._ledger.rows(sql)) for _, _, sql in _GAUGES]
        # A series that starts at its first reject would show no increase.
        sources = sorted(set(self._configured).union(*readings))
        families = []
        for (name, meaning, _), values in zip(_GAUGES, readings, strict=True):
            families.append(GaugeMetricFamily(f"jobledger_{name}", meaning, labels=["source"]))
            for source in sources:
                if source in values or not name.endswith("timestamp_seconds"):
                    families[-1].add_metric([source], values.get(source, 0))
        self._families = families

    def collect(self) -> list[GaugeMetricFamily]:
        return self._families


def metrics_page(gauges: LedgerGauges) -> bytes:
    """What `/metrics` answers: this process's metrics, then the ledger's."""
    return generate_latest(REGISTRY) + generate_latest(gauges)
