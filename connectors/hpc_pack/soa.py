"""The request counters that a SOA job's broker writes into the job's custom properties."""

from typing import Final

from jobledger.schemas.times import DAY, HOUR

_MINUTE: Final = 60_000
_COUNTERS: Final = {
    "hpc_calculating": "calculating",
    "hpc_caclulated": "calculated",
    "hpc_calculated": "calculated",
    "hpc_faulted": "faulted",
    "hpc_purgedprocessed": "purged",
    "hpc_purgedtotal": "purged_total",
    "hpc_numberofcalls": "calls",
    "hpc_numberofoutstandingcalls": "outstanding",
}
_KEPT: Final = ("incoming", "calculating", "calculated", "faulted", "purged")


def counters_of(properties: dict[str, str]) -> dict[str, int]:
    """A counter that is absent, or not a count, is left out."""
    found: dict[str, int] = {}
    for name, text in properties.items():
        counter = _COUNTERS.get(name.lower())
        if counter and text.strip().isdecimal() and len(text) < 19:
            found[counter] = max(found.get(counter, 0), int(text))
    if "outstanding" not in found and {"calls", "calculated"} <= found.keys():
        dropped = max(found.get("purged_total", 0) - found.get("purged", 0), 0)
        found["outstanding"] = found["calls"] - found["calculated"] - dropped
    if {"outstanding", "calculating"} <= found.keys():
        found["incoming"] = max(found["outstanding"] - found["calculating"], 0)
    return {name: found[name] for name in _KEPT if name in found}


def slot_of(at: int, job_created: int) -> int:
    """One reading is kept per slot. Slots grow with the job's age, to keep its row small."""
    age = at - job_created
    length = _MINUTE if age < 4 * HOUR else 10 * _MINUTE if age < 2 * DAY else HOUR
    return at // length * length
