"""A stand-in, its connector and a real ledger, with polls made one at a time."""

import orjson
import pytest

from jobledger.config import load_config
from jobledger.connectors.base import Context, sibling_module


class KilledError(Exception):
    pass


class Rig:
    def __init__(self, service, session, folder):
        self.service, self.session = service, session
        self.config_file = folder / "jobledger.toml"
        self.config_file.write_text(service.source(folder))
        self.position = {}
        self.sent = []
        self.restart()

    def restart(self, **changes):
        self.config = load_config(self.config_file)
        (self.settings,) = self.config.sources
        for name, value in changes.items():
            setattr(self.settings, name, value)
        live = sibling_module(self.settings, "live")
        (self.stream,) = live.streams(self.settings, Context(once=False, zone=None))

    def poll(self, *times, is_killed=lambda: False):
        """Facts are stored together at the end, which is quicker and gives the same ledger."""
        batches = []
        try:
            for now in times:
                self.service.now = now
                for batch, position in self.stream.poll(self.position):
                    if is_killed():
                        raise KilledError
                    batches.append(batch)
                    if is_killed():
                        raise KilledError
                    self.position = orjson.loads(orjson.dumps(position))
        finally:
            self.sent += batches
            self.session.send(batches)

    def requests_of_poll(self, now):
        self.service.requests.clear()
        self.poll(now)
        return [request.path for request in self.service.requests]

    def rows(self, columns, view="jobs ORDER BY job_id, submitted_at"):
        return [tuple(row) for row in self.session.ledger.rows(f"SELECT {columns} FROM {view}")]

    def runs(self, columns="outcome, wall_seconds"):
        return self.rows(columns, "runs ORDER BY job_id, run")

    def jobset(self, columns):
        (row,) = self.rows(columns, "jobsets")
        return row

    def assert_totals(self, truth):
        assert_totals(self.session.ledger.rows(TOTALS), truth)


TOTALS = """
    SELECT state, count(), sum(runs), sum(wall_seconds), sum(core_seconds), sum(cpu_seconds)
    FROM jobs GROUP BY state"""


def assert_totals(rows, truth):
    assert {row[0]: row[1] for row in rows} == truth.states
    sums = [sum(row[column] or 0 for row in rows) for column in (2, 3, 4, 5)]
    expected = [truth.runs, truth.wall_seconds, truth.core_seconds, truth.cpu_seconds]
    # Runs known only by their sum are each rounded to a millisecond.
    assert sums == pytest.approx(expected, abs=0.2), f"{sums} != {expected}"
