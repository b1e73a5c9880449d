"""Turns an HPC Pack task, as one listing shows it, into facts."""

import re
from typing import Final

from jobledger.connectors.hpc_pack.client import Row
from jobledger.connectors.hpc_pack.dates import DateFormat
from jobledger.connectors.hpc_pack.jobs import JobWatch
from jobledger.connectors.watching import OVERLAP, Attempt, Outbox
from jobledger.schemas import facts
from jobledger.schemas.facts import Fact

_ENDS: Final = {"finished": "completed", "failed": "failed", "canceled": "removed"}
_ON_A_NODE: Final = ("running", "finishing", "canceling")
_WAITING: Final = ("configuring", "submitted", "validating", "queued", "dispatching", "na")
_words = re.compile(r"[^\s,;:]+").findall


class TaskReader:
    """Reads one listing of one job's tasks."""

    def __init__(self, watch: JobWatch, dates: DateFormat, outbox: Outbox, now: int) -> None:
        self._watch, self._dates, self._outbox, self._now = watch, dates, outbox, now
        self.open_keys: set[str] = set()
        self.newest: int | None = None
        self._masters: dict[str, Row] = {}

    def lone_masters(self) -> list[Row]:
        """After the last page: masters that hold nodes, and of which no instance was ever listed.
        The API promises to expand only sweeps, so these may be all that shows a service's time."""
        return [task for it, task in self._masters.items() if it not in self._watch.expanded]

    def read(self, task: Row, *, is_lone: bool = False) -> None:
        """Raises ValueError or KeyError, before it changes anything."""
        watch, task_id, state = self._watch, task["TaskId"], task["State"].lower()
        if state not in (*_ENDS, *_ON_A_NODE, *_WAITING):
            raise ValueError(f"unknown state {state[:40]!r}")
        submitted, start, end, changed = (
            self._dates.parse(task.get(name, ""))
            for name in ("SubmitTime", "StartTime", "EndTime", "ChangeTime")
        )
        exit_code, restarts = _number(task, "ExitCode"), _number(task, "RequeueCount") or 0
        description = self._description(task)
        changed = changed or end or start or submitted or watch.created
        self.newest = max(self.newest or 0, changed)
        key = f"{task_id}@{watch.created}"
        if task_id.count(".") > 1:
            watch.expanded.add(task_id.rpartition(".")[0])
        elif task.get("Type", "Basic").lower() != "basic" and not is_lone:
            if key in watch.open or (start is not None and "AllocatedNodes" in task):
                self._masters[task_id] = task
            return
        if state == "configuring" and key not in watch.open:
            return

        # A requeue stamps the submit time anew, and is still the same task.
        new = [description, facts.submitted(submitted or watch.created, facts.REQUEUED)]
        if state in _WAITING or (restarts and start and submitted and start < submitted):
            start = None  # it is still that of the last attempt
        end = (end or changed) if state in _ENDS else None
        new += self._interruption(key, start, restarts, changed, end)
        outcome = _ENDS.get(state)
        if start is not None:
            new.append(
                facts.run(
                    start, ended_at=end, outcome=outcome, executing_at=start,
                    host=next(iter(_words(task.get("AllocatedNodes", ""))), None),
                    cores=_allocated_cores(task),
                )
            )  # fmt: skip
        if outcome and end is not None:
            # A task that never ran shows exit code 0.
            new.append(facts.finished(end, outcome, start and exit_code, final=False))
            if restarts and start is not None:
                new.append(facts.totals(end, runs=restarts + 1))
        elif watch.ended is not None and start is None:
            new.append(facts.finished(max(watch.ended, changed), "removed", lap=1, final=False))
        else:
            if start is not None:
                watch.attempts[key] = [Attempt(start, max(start, self._now), restarts)]
            else:
                new.append(facts.waiting(changed, "queued", lap=1))
            watch.open[key] = watch.created
            self.open_keys.add(key)
            self._outbox.add_open(key, new, changed)
            return
        watch.open.pop(key, None)
        self._outbox.add(key, new)

    def _description(self, task: Row) -> Fact:
        watch, least, most = self._watch, _number(task, "MinCores"), _number(task, "MaxCores")
        is_fixed = watch.counts_cores and least and most in (None, least)
        return facts.described(
            watch.created, lap=watch.revision, user=watch.user, account=watch.account,
            name=task.get("Name"), cores=least if is_fixed else None, job_id=task["TaskId"],
            jobset_id=watch.id, jobset_key=watch.key,
        )  # fmt: skip

    def _interruption(
        self, key: str, start: int | None, restarts: int, changed: int, end: int | None
    ) -> list[Fact]:
        """The report of the attempt that was running at the last poll, if it was requeued."""
        attempt = self._watch.running(key)
        self._watch.attempts.pop(key, None)
        if attempt is None or attempt.start == start:
            return []
        attempt.alive = max(attempt.alive, min(self._watch.seen_at, start or changed))
        if start is not None or end is not None:
            return [attempt.interrupted(None)]
        # The task changed when it was requeued. A user can do that long after it has failed.
        if restarts <= attempt.restarts + 1 and changed <= attempt.alive + OVERLAP:
            return [attempt.interrupted(max(changed, attempt.start))]
        return [attempt.interrupted(attempt.alive, "lost")]


def _number(task: Row, name: str) -> int | None:
    text = task.get(name)
    if text is not None and not re.fullmatch(r"-?\d{1,10}", text):
        raise ValueError(f"{name} is not a whole number")
    return None if text is None else int(text)


def _allocated_cores(task: Row) -> int | None:
    """The property lists node names, each followed by core numbers."""
    return sum(word.isdecimal() for word in _words(task.get("AllocatedCoreIds", ""))) or None
