"""The message of the alerts feed."""

from typing import Any

from jobledger.config.watchdog import Rule
from jobledger.feeds.stored import Draft
from jobledger.schemas.times import iso
from jobledger.tables import harmless


def alert(
    rule: Rule, key: str, text: str, value: float, threshold: float, now: int, about: dict[str, Any]
) -> Draft:
    """`about` has those columns of the job, account or project that apply."""
    fields = {
        "rule": rule.name,
        "kind": rule.kind,
        "raised_at": iso(now),
        "text": harmless(text),
        "value": value,
        "threshold": threshold,
        **{name: about.get(name) for name in ("source", "job_id", "account", "project", "queue")},
    }
    return Draft(
        key, fields, (about.get("subject", key), about.get("seen_at", now), about.get("user"))
    )
