"""What `doctor` and `init` learn from a connector's optional `checks.py`.

`check(settings, context) -> Iterator[Finding]` tests one configured source, and changes nothing.
It may raise `LedgerError` or `OSError`, which `doctor` shows as a failure.
`detect() -> list[dict[str, Any]]` gives a `[[source]]` table for each scheduler on this host.
"""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    # "failed": figures would be missing or wrong. "warning": they would be late or less detailed.
    level: Literal["ok", "warning", "failed"]
    text: str
    remedy: str = ""  # what to do; lines to add to a file follow on lines of their own


def ok(text: str) -> Finding:
    return Finding("ok", text)


def warning(text: str, remedy: str = "") -> Finding:
    return Finding("warning", text, remedy)


def failed(text: str, remedy: str = "") -> Finding:
    return Finding("failed", text, remedy)
