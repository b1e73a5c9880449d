"""Keeps an exact total of core hours per account from the jobs feed.

    python examples/exact_total.py totals.db --config jobledger.toml [--follow]

It can be killed at any moment and started again. Two things make the total exact:

- For each key, only the message with the highest version counts. So repeats, corrections and
  messages out of order do no harm.
- The cursor is saved in the same transaction as the message. So nothing is skipped.
"""

import json
import sqlite3
import subprocess
import sys

TABLES = """
CREATE TABLE IF NOT EXISTS versions (key TEXT PRIMARY KEY, version INTEGER);
CREATE TABLE IF NOT EXISTS jobs (key TEXT, account TEXT, core_milliseconds INTEGER);
CREATE INDEX IF NOT EXISTS jobs_by_key ON jobs (key);
CREATE TABLE IF NOT EXISTS position (only INTEGER PRIMARY KEY, cursor TEXT);
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
"""


def apply(db, message):
    key, version = message["key"], message["version"]
    known = db.execute("SELECT version FROM versions WHERE key = ?", [key]).fetchone()
    with db:
        if known is None or version > known[0]:
            db.execute("REPLACE INTO versions VALUES (?, ?)", [key, version])
            db.execute("DELETE FROM jobs WHERE key = ?", [key])
            for job in message["jobs"]:
                # Whole numbers add up to the same total in any order. Unknown stays unknown.
                seconds = job["core_seconds"]
                milliseconds = None if seconds is None else round(seconds * 1000)
                db.execute("INSERT INTO jobs VALUES (?, ?, ?)", [key, job["account"], milliseconds])
        db.execute("REPLACE INTO position VALUES (1, ?)", [message["cursor"]])


def core_hours(db):
    return dict(db.execute("SELECT account, sum(core_milliseconds) / 3.6e6 FROM jobs GROUP BY 1"))


def open_database(path):
    db = sqlite3.connect(path)
    db.executescript(TABLES)
    return db


def main(path, *feed_options):
    db = open_database(path)
    command = [sys.executable, "-m", "jobledger", "feed", "jobs", *feed_options]
    if saved := db.execute("SELECT cursor FROM position").fetchone():
        command += ["--cursor", saved[0]]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as feed:
        for line in feed.stdout:
            if line.endswith(b"\n"):  # else the feed was killed in mid-line
                apply(db, json.loads(line))
    if feed.returncode == 0:
        print(json.dumps(core_hours(db), indent=2))
    return feed.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
