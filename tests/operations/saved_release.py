"""Saves what this release stores, for later releases to open. Run it once for each release:

python -m tests.operations.saved_release
"""

import json
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.support.cli import DATA, Cli

RELEASES = DATA / "releases"
EVENTS = (DATA / "htcondor/text-utc-attrs/EventLog").read_bytes()
FIRST_HALF = EVENTS[: EVENTS.index(b"\n...\n", len(EVENTS) // 2) + 5]
CONFIG = '[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "EventLog"\n'
JOBS = "SELECT job_id, user, account, state, submitted_at FROM jobs ORDER BY ALL"


def save(target):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "EventLog").write_bytes(FIRST_HALF)
        cli = Cli(folder / "data")
        cli.configure(CONFIG)
        cli("run", "--once")
        cli("erase", "carol", "--yes")
        cli("backup", folder / "backup.zip")
        (folder / "jobs.json").write_text(json.dumps(cli.sql(JOBS)))
        with tarfile.open(target, "w:xz") as archive:
            for part in ("data", "backup.zip", "jobs.json"):
                archive.add(folder / part, part)


if __name__ == "__main__":
    RELEASES.mkdir(exist_ok=True)
    save(RELEASES / f"{version('jobledger')}.tar.xz")
