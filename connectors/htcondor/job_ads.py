"""The job attributes that come with an event: in a 028 event, or in a submit event's notes."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Final

from jobledger.connectors.htcondor.events import DESCRIBING, amount, description
from jobledger.schemas import facts
from jobledger.schemas.facts import Fact

# What changes from event to event, and then what holds for a whole run.
ATTRIBUTES: Final = (
    "triggereventtypenumber", "type", "jobstatus", "remoteusercpu", "remotesyscpu",
    "jobcurrentstartdate", "qdate", *DESCRIBING,
)  # fmt: skip
# A run's first event normally comes within this time of its start.
_PROMPT: Final = 60_000
_MAX_REMEMBERED: Final = 200_000

# Turns a value as the log spells it into a number or string; None if it is absent or neither.
type Decode = Callable[[Any], Any]


def decoded(value: Any) -> Any:
    return value


class JobAds:
    """Leaves out what a job's previous event has said already, which is most of it."""

    def __init__(self) -> None:
        self._said: dict[str, tuple[int, Any]] = {}

    def read(
        self, job: str, at: int, lap: int, values: tuple[Any, ...], decode: Decode
    ) -> list[Fact]:
        """`values` are those of ATTRIBUTES. Each is decoded only if it is needed."""
        trigger, started = decode(values[0]), _time(decode(values[5]))
        run = None
        if trigger in (1, 6, 40) and started and started <= at + 1000:
            is_late = trigger != 6 and at > started + _PROMPT and (decode(values[1]) or 1) <= 3
            run = started if started < at else at, at if is_late else None
        signature = hash(values[5:])
        earlier, earlier_run = self._said.get(job, (None, None))
        if earlier == signature and values[6] and run in (None, earlier_run):
            said = []
        else:
            said = _of_the_job(at, started, decode(values[6]), _description(decode, *values[7:]))
            if run:
                said.append(facts.run(run[0], alive_at=run[1]))
            if len(self._said) >= _MAX_REMEMBERED:
                self._said.clear()
            self._said[job] = signature, run
        if trigger == 0 and decode(values[2]) == 5:
            said.append(facts.waiting(at, "held", lap=lap))
        elif trigger == 6 and run and started and (cpu := _cpu(values, decode)):
            said.append(facts.progress(at, started, *cpu))
        elif trigger in (7, 9, 12) and (cpu := _cpu(values, decode)):
            said.append(facts.used(at, *cpu, lap=lap))
        if trigger in (5, 9):
            self.forget(job)
        return said

    def read_notes(self, job: str, at: int, notes: Mapping[str, Any]) -> list[Fact]:
        """Of a submit event. Names are in lower case."""
        return self.read(job, at, 0, (0, *map(notes.get, ATTRIBUTES[1:])), decoded)

    def forget(self, job: str) -> None:
        self._said.pop(job, None)


def _of_the_job(at: int, started: int | None, queued: Any, fields: Fact) -> list[Fact]:
    submitted = _time(queued)
    said = []
    if submitted and submitted <= (started or submitted):
        said.append(facts.submitted(submitted))
    if fields and (submitted or not queued):
        since = max(submitted, started or 0) if submitted else at
        said.append((since, 0, facts.DESCRIBED, 0, *fields))
    return said


@lru_cache(maxsize=4096)
def _description(decode: Decode, *values: Any) -> Fact:
    fields = description(None, *map(decode, values))
    return fields if fields.count(None) < len(fields) else ()


def _cpu(values: tuple[Any, ...], decode: Decode) -> tuple[int, int] | None:
    user, system = decode(values[3]), decode(values[4])
    return (_time(user) or 0, _time(system) or 0) if user or system else None


def _time(seconds: Any) -> int | None:
    """A time or duration in milliseconds. HTCondor writes 0 for none."""
    return round(seconds * 1000) if amount(seconds) and seconds < 7e9 else None
