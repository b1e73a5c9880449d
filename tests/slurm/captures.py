"""The captured clusters, read here without any of the product's code."""

import gzip
import json
from collections import Counter

from tests.support.cli import DATA

SLURM = DATA / "slurm"
CAPTURES = sorted(path.name for path in SLURM.iterdir() if path.is_dir())
SAMPLED = ["22.05-script", "26.05-script"]
DRAINED = "drained_sacct_by_id_D_epoch.txt"


def path(capture, name):
    return SLURM / capture / f"{name}.gz"


def text(capture, name):
    return gzip.decompress(path(capture, name).read_bytes()).decode(errors="replace")


def json_lines(capture, name):
    return [json.loads(line) for line in text(capture, name).split("\n") if line]


def completion_files(capture):
    folder = SLURM / capture
    return sorted([*folder.glob("*jobcomp*"), *folder.glob("kafka_*")])


def sacct_rows(capture, name=DRAINED):
    """Of a file whose delimiter is 0x1F; without steps."""
    header, *lines = (line.split("\x1f") for line in text(capture, name).split("\n"))
    return [dict(zip(header, it, strict=True)) for it in lines if len(it) > 1 and "." not in it[0]]


def charged(capture):
    """Core seconds by account and user: `sreport`'s, or else summed CPUTimeRAW."""
    totals = Counter()
    if path(capture, "drained_sreport_cpu.txt").exists():
        for line in text(capture, "drained_sreport_cpu.txt").splitlines()[5:]:
            _, account, user, _, used, _ = line.split("|")
            totals[account, user] += int(used) * bool(user)
    else:
        for row in sacct_rows(capture):
            totals[row["Account"], row["User"]] += int(row["CPUTimeRAW"])
    return dict(+totals)
