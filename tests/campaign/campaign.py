"""Plays the sources in rounds. In each, faults strike while a new slice of input is under way."""

import random
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from jobledger.schemas.errors import UnavailableError
from tests.campaign.faults import faults_of
from tests.campaign.site import embedded_site, kafka_site
from tests.campaign.sources import sources_of
from tests.campaign.verdict import judge
from tests.support.cli import Cli

# Their repair comes first, since other repairs may need them.
SERVERS = ("kafka", "clickhouse")


@dataclass
class Campaign:
    mode: str = "kafka"
    seed: int = 1
    jobs: int = 3000
    faults: int = 17
    at_once: int = 3
    partitions: int = 6
    session_timeout: float = 6
    only: tuple = ()  # names of faults
    without: str | None = None  # a safeguard
    patience: float = 200  # seconds in which the ledger must move

    def run(self, folder):
        self.struck, self._stalls, self._rng = Counter(), 0, random.Random(self.seed)
        with ExitStack() as stack:
            self._sources = sources = sources_of(folder, self.seed, self.jobs)
            for source in sources:
                stack.callback(source.close)
            site = self._site = stack.enter_context(
                kafka_site(folder, sources, self.partitions, self.session_timeout, self.without)
                if self.mode == "kafka"
                else embedded_site(folder, sources, self.without)
            )
            rounds = self._plan()
            self._play(1 / (len(rounds) + 2))
            self._catch_up()
            for number, faults in enumerate(rounds, 2):
                self._round(faults, number / (len(rounds) + 2))
            self._play(1)
            self._finish()
            undisturbed = Cli(folder / "undisturbed")
            undisturbed.configure(
                "".join(it.section(whole=True) for it in sources if it.is_repeatable)
            )
            undisturbed("run", "--once")
            verdict = judge(site.cli, undisturbed, sources)
            logs = "".join(it.log.read_text() for it in site.services if it.log.exists())
            self.restarts = logs.count("starting again")
            if self._stalls:
                verdict.add("delay", "wrong", f"the ledger stood still {self._stalls} times")
            if "Traceback" in logs:
                verdict.add("logs", "wrong", logs[logs.index("Traceback") :][:2000])
            return verdict

    def _plan(self):
        """Every kind of fault comes once before any comes again."""
        kinds = [it for it in faults_of(self._site) if it[0].__name__ in self.only or not self.only]
        rounds, deck = [{}], []
        for _ in range(self.faults):
            deck = deck or self._rng.sample(kinds, len(kinds))
            possible = [(it, [t for t in it[1] if t not in rounds[-1]]) for it in deck]
            possible = [it for it in possible if it[1]]
            if len(rounds[-1]) == self.at_once or not possible:
                rounds.append({})
                possible = [(deck[0], deck[0][1])]
            kind, targets = possible[0]
            deck.remove(kind)
            rounds[-1][self._rng.choice(targets)] = kind[0]
        return rounds

    def _round(self, faults, until):
        condor, rng = self._sources[0], self._rng
        condor.rotate()
        playing = threading.Thread(target=self._play, args=(until,))
        playing.start()
        lasting = {}
        for target, fault in faults.items():
            time.sleep(rng.uniform(0, 0.5))
            lasting[target] = fault(self._site, target, condor, rng)
            next(lasting[target])
            name = target if isinstance(target, str) else target.log.stem
            print(time.strftime("%X"), f"{until:4.0%} {fault.__name__} {name}", flush=True)
            self.struck[fault.__name__] += 1
        playing.join()
        time.sleep(rng.uniform(0.5, 1.5))
        for target in sorted(lasting, key=lambda it: (it not in SERVERS, it == "ingest")):
            next(lasting[target], None)
        self._catch_up()

    def _play(self, until):
        for source in self._sources:
            source.play(until)

    def _catch_up(self):
        """Until the newest job shows. Other partitions and sources may still be behind."""
        condor = self._sources[0]
        newest = f"source = '{condor.name}' AND id = '{condor.latest_job}'"
        self._wait(lambda: self._site.rows(f"SELECT 1 FROM ledger WHERE {newest}"))

    def _finish(self):
        ended = "SELECT source, countIf(ended_at IS NOT NULL) FROM jobs GROUP BY source"
        wanted = {source.name: source.ended_jobs() for source in self._sources}
        self._wait(lambda: dict(self._site.rows(ended)) == wanted)
        # One whole poll after the script's end, and all of it stored.
        for reader in self._site.readers:
            reader.terminate()
            reader.cli("connect" if self._site.workers else "run", "--once")
        if self._site.session:
            self._wait(self._site.session.settle)

    def _wait(self, condition):
        """Gives up once the ledger stands still. The verdict then tells what it lacks."""
        state, deadline = None, 0
        while True:
            for service in self._site.services:
                service.check()
            with suppress(UnavailableError):
                if condition():
                    return
                if (now := self._site.rows("SELECT max(sequence) FROM ledger")) != state:
                    state, deadline = now, time.monotonic() + self.patience
            if deadline and time.monotonic() > deadline:
                self._stalls += 1
                return
            time.sleep(0.2 + self.jobs / 1e6)
