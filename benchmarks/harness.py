"""What every benchmark needs: scratch space, peers, whole-process timing and one way to print."""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PEERS = ROOT / ".cache" / "peers"

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float  # user and system, with child processes
    peak_mb: float  # of the largest process

    def __str__(self) -> str:
        return f"{self.wall:7.2f} s wall {self.cpu:7.2f} s CPU {self.peak_mb:6.0f} MB"


@dataclass(frozen=True)
class Peer:
    name: str
    command: Command
    env: dict[str, str] | None = None
    before: Callable[[], object] | None = None


def _median(timings: Sequence[Timing]) -> Timing:
    return sorted(timings, key=lambda timing: timing.wall)[len(timings) // 2]


# The peak that the kernel reports for a child starts from its parent's size, so the command is
# started by a small process and not by this one.
_TIMER = """
import json, os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
json.dump(figures, open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Bench:
    scratch: Path
    seed: int = 1
    scale: float = 1  # of each benchmark's full size
    repeats: int = 3

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def sizes(self, full: int) -> tuple[int, int]:
        """Two, ten times apart."""
        return self.size(full // 10), self.size(full)

    def folder(self, name: str) -> Path:
        """An empty one."""
        path = self.scratch / name
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(parents=True)
        return path

    def jobledger(self, *arguments: str | Path) -> list[str]:
        return [str(Path(sys.executable).with_name("jobledger")), *map(str, arguments)]

    def sql(self, data: Path, query: str) -> list[dict[str, Any]]:
        command = self.jobledger("sql", query, "--data", data, "--format", "json")
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def time(
        self,
        command: Command,
        *,
        before: Callable[[], object] | None = None,
        repeats: int | None = None,
        env: dict[str, str] | None = None,
    ) -> Timing:
        """The run with the median wall time. `before` prepares each one, and is not timed."""
        timings = []
        for _ in range(repeats or self.repeats):
            if before:
                before()
            with tempfile.NamedTemporaryFile("r") as figures:
                done = subprocess.run(
                    [sys.executable, "-S", "-c", _TIMER, figures.name, *map(str, command)],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    text=True,
                    env={**os.environ, "TZ": "UTC", **(env or {})},
                )
                if done.returncode:
                    raise RuntimeError(f"{command[0]} failed: {done.stderr[-2000:]}")
                timings.append(Timing(*json.load(figures)))
        return _median(timings)

    def time_ingest(
        self, *arguments: str | Path, repeats: int | None = None
    ) -> tuple[Timing, Path]:
        """`ingest` into an empty ledger, and that ledger's folder."""
        data = self.scratch / "ledger"
        command = self.jobledger("ingest", *arguments, "--data", data)
        return self.time(command, before=lambda: self.folder("ledger"), repeats=repeats), data

    def compare_ingest(self, label: str, path: Path, *peers: Peer) -> Path:
        """They take turns, as a shared machine's speed drifts. Returns the ledger's folder."""
        rounds = []
        for _ in range(self.repeats):
            ours, data = self.time_ingest(path, repeats=1)
            theirs = [
                self.time(it.command, before=it.before, repeats=1, env=it.env) for it in peers
            ]
            rounds.append([ours, *theirs])
        ours, *theirs = map(_median, zip(*rounds, strict=True))
        for peer, timing in zip(peers, theirs, strict=True):
            self.compare(label, ours, peer.name, timing)
        return data

    def time_call(self, call: Callable[[], object], repeats: int | None = None) -> float:
        """Median seconds, in this process."""
        seconds = []
        for _ in range(repeats or self.repeats):
            started = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - started)
        return sorted(seconds)[len(seconds) // 2]

    def pip_peer(self, name: str, *requirements: str) -> Path:
        """The `bin` folder of an environment of the peer's own."""
        folder = PEERS / name
        if not (folder / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "-q", *requirements], check=True)
            (folder / "installed").touch()
        return folder / "bin"

    def condor_tools(self) -> Path:
        """The `bin` folder of conda-forge's htcondor-utils."""
        folder = PEERS / "htcondor-utils"
        if not (folder / "bin/condor_userlog").exists():
            create = ["micromamba", "create", "-q", "-y", "-p", str(folder), "-c", "conda-forge"]
            subprocess.run([*create, "htcondor-utils"], check=True, stdout=subprocess.DEVNULL)
        return folder / "bin"

    def check(self, what: str, stored: float, truth: float) -> None:
        if not math.isclose(stored, truth, rel_tol=1e-9, abs_tol=1e-6):
            raise AssertionError(f"{what}: the ledger has {stored}, but the truth is {truth}")

    def check_totals(self, data: Path, query: str, truth: Mapping[str, float]) -> None:
        (stored,) = self.sql(data, query)
        for name, total in truth.items():
            self.check(name, stored[name], total)

    def compare(self, label: str, ours: Timing, peer_name: str, peer: Timing) -> None:
        print(f"{label}\n  {'jobledger':<28}{ours}\n  {peer_name:<28}{peer}")
        print(f"  {'':<28}{peer.wall / ours.wall:7.2f} x wall {peer.cpu / ours.cpu:7.2f} x CPU")
        sys.stdout.flush()

    def figure(self, label: str, value: object) -> None:
        print(f"{label}: {value}", flush=True)
