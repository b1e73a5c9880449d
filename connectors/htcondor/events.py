"""What each event means, whichever format it was written in."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final

from jobledger.schemas import facts
from jobledger.schemas.facts import IF_EXECUTING, NO_LATER, Amount, Fact

SCHEDULER: Final = "htcondor"
LAST_EVENT_NUMBER: Final = 48
# By universe: scheduler and local jobs run on the access point, grid jobs in another system.
_CATEGORIES: Final[dict[int, str]] = {7: "access_point", 12: "access_point", 9: "grid"}
_LOGGED_ONLY: Final = -1  # an authority below that of any attribute
_NUMBER: Final = (int, float)
_MAX_NODES: Final = 1_000_000
_COPY: Final = re.compile(r"(\d+\.\d+)?")
# Events that begin, and that end, something that can recur within one second.
OPENING: Final = frozenset((1, 10, 13))
CLOSING: Final = frozenset((2, 4, 7, 11, 12, 24))
# The attributes that `description` takes, in its order.
DESCRIBING: Final = (
    "owner", "acctgroup", "acctgroupuser", "accountinggroup", "dagnodename", "jobbatchname",
    "jobuniverse", "requestcpus", "requestgpus", "requestmemory", "routedtojobid",
    "startdprincipal",
)  # fmt: skip

# The arguments of `facts.used` after the time.
type Usage = tuple[Any, ...]


class Laps:
    """Orders a job's events within one second. Fractions are dropped, because the same event is
    often in one log with them and in another without."""

    def __init__(self, saved: Mapping[str, list[int]] | None = None) -> None:
        self.recent: dict[str, list[int]] = {job: [*it] for job, it in (saved or {}).items()}

    def lap(self, job: str, at: int, *, opens: bool) -> int:
        """`opens` for a release, input transfer, execution or suspension."""
        state = self.recent.get(job)
        if state is None or state[0] != at:
            return 0
        if opens and state[2]:
            state[1:] = state[1] + 1, 0
        return state[1]

    def note_close(self, job: str, at: int, lap: int) -> None:
        """After the end of a run or a suspension, or a hold."""
        self.recent[job] = [at, lap, 1]

    def prune(self, now: int) -> None:
        self.recent = {job: it for job, it in self.recent.items() if abs(it[0] - now) <= 10_000}


def terminated(at: int, lap: int, exit_code: int | None, usage: Usage) -> list[Fact]:
    """`exit_code` is None after a signal."""
    state = "completed" if exit_code == 0 else "failed"
    if usage[3] is None and not (usage[0] or usage[1]):
        usage = (None, None, *usage[2:])  # jobs on the access point log zero CPU whatever they use
    return [
        (at, lap, facts.RUN_ENDED, state, facts.EXACT),
        (at, lap, facts.USED, *usage),
        (at, lap, facts.FINISHED, state, exit_code, True, False),
    ]


def evicted(at: int, lap: int, is_requeue: bool, reason: str, usage: Usage) -> list[Fact]:
    outcome = "requeued" if is_requeue else "evicted"
    if reason.startswith("via condor_rm"):
        outcome = "removed"
    elif reason.startswith("via condor_hold"):
        outcome = "held"
    return [facts.run_ended(at, outcome, lap=lap), (at, lap, facts.USED, *usage)]


def shadow_failed(at: int, lap: int) -> list[Fact]:
    return [facts.run_ended(at, "evicted", lap=lap)]


def not_executable(at: int, lap: int) -> list[Fact]:
    return [facts.broken(at, True, lap=lap), facts.run_ended(at, "evicted", lap=lap)]


def aborted(at: int, lap: int) -> list[Fact]:
    return [
        facts.run_ended(at, "removed", IF_EXECUTING, lap=lap),
        facts.finished(at, "removed", lap=lap),
    ]


def held(at: int, lap: int) -> list[Fact]:
    return [facts.run_ended(at, "held", IF_EXECUTING, lap=lap), facts.waiting(at, "held", lap=lap)]


def remote_error(at: int, lap: int, is_critical: bool, message: str) -> list[Fact]:
    if not is_critical:
        return []
    # The execute event is written before the starter tries to start the job.
    never_executed = message.startswith(("Failed to execute", "Failed to open"))
    return [facts.broken(at, never_executed, lap=lap)]


def disconnected(at: int, lap: int, reason: str) -> list[Fact]:
    # A restarted schedd writes this when it is back, not when it stopped.
    return [facts.disconnected(at, was_alive="schedd" not in reason, lap=lap)]


def reconnect_failed(at: int, lap: int) -> list[Fact]:
    return [facts.disconnected(at, False, lap=lap), facts.run_ended(at, "lost", NO_LATER, lap=lap)]


def without_details(number: int, at: int, lap: int) -> list[Fact]:
    """An event of which the number says all. Raises ValueError."""
    match number:
        case 2:
            return not_executable(at, lap)
        case 3:
            return [facts.alive(at, lap=lap)]
        case 7:
            return shadow_failed(at, lap)
        case 9:
            return aborted(at, lap)
        case 10:
            return [facts.suspended(at, lap=lap)]
        case 11:
            return [facts.resumed(at, lap=lap)]
        case 12:
            return held(at, lap)
        case 13:
            return [facts.released(at, lap=lap)]
        case 23:
            return [facts.reconnected(at, lap=lap)]
        case 24:
            return reconnect_failed(at, lap)
    if not 0 <= number <= LAST_EVENT_NUMBER:
        raise ValueError(f"event number {number} is unknown")
    return []


def in_repeated_hour(said: list[Fact], at: int, shift: int) -> list[Fact]:
    """What an event at `at` said, where it may instead have happened `shift` later."""
    if not shift:
        return said
    return [
        facts.either(it, shift) if it[0] == at and it[2] < facts.FIRST_SAMPLE else it for it in said
    ]


@lru_cache(maxsize=16384)
def description(nodes: int | None, *values: Any) -> tuple[Any, ...]:
    """The fields of `facts.described` after its authority, given the values of DESCRIBING."""
    ad = dict(zip(DESCRIBING, values, strict=True))
    owner = _text(ad["owner"])
    routed_to = _text(ad["routedtojobid"])
    if routed_to and ad["startdprincipal"]:
        routed_to = ""  # it held a slot itself, whatever else is said of it
    return facts.described(
        0,
        user=owner,
        account=_text(ad["acctgroup"]) or _group_of(ad, owner),
        name=_text(ad["dagnodename"]) or _text(ad["jobbatchname"]),
        cores=amount(ad["requestcpus"]),
        gpus=amount(ad["requestgpus"]),
        memory_mb=amount(ad["requestmemory"]),
        category=_CATEGORIES.get(ad["jobuniverse"]),
        nodes=nodes,
        charged_to=routed_to,
    )[4:]


def routed(at: int, lap: int, host: str) -> list[Fact]:
    """The job router logs an execute event for the job that it copied. In place of a host, that
    has the copy's id or nothing."""
    if not _COPY.fullmatch(host):
        return []
    return [facts.described(at, _LOGGED_ONLY, lap=lap, charged_to=host or "a routed copy")]


def node_started(at: int, lap: int, node: int, allocation: tuple[Any, ...]) -> list[Fact]:
    """Of a parallel job. Nodes start in any order, so the highest number ranks highest."""
    _, cores, gpus, memory_mb = allocation
    rank = min(_LOGGED_ONLY, node - _MAX_NODES)
    size = {"cores": cores, "gpus": gpus, "memory_mb": memory_mb} if node == 0 else {}
    return [facts.described(at, rank, lap=lap, nodes=node + 1, **size)]


def _group_of(ad: Mapping[str, Any], owner: str | None) -> str | None:
    """AccountingGroup is the group and then the user, or either alone."""
    group = _text(ad.get("accountinggroup"))
    user = _text(ad.get("acctgroupuser")) or owner
    if group is None or group == user:
        return None
    return group.removesuffix(f".{user}")


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def amount(value: Any) -> Amount | None:
    return value if isinstance(value, _NUMBER) and 0 <= value < 1e12 else None
