"""Keeps one scheduler under one source name, however its input arrives.

Input states an *identity*, such as an access point's host name. With no `--source`, that is also
the source's name, until a configured source shows the same identity and takes its jobs over.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fcntl import LOCK_EX, flock
from typing import Any

from jobledger.maintenance import rename_source
from jobledger.schemas.errors import UnavailableError, UsageError
from jobledger.session import Session
from jobledger.statefiles import read_state, write_state

log = logging.getLogger(__name__)


class SourceNames:
    """`sources.json`: by scheduler and name, the identities seen and how it got the name."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._path = session.config.data / "sources.json"
        self._claiming = threading.Lock()

    def default_name(self, scheduler: str, identity: str) -> str:
        """The name for input given without `--source`. `identity` is empty if it states none."""
        with self._sources(scheduler) as sources:
            name = identity if identity in sources else _fitting_name(sources, identity)
            name = name or identity or scheduler
            _note(sources, name, identity, is_chosen=False)
            return name

    def record(self, scheduler: str, name: str, identity: str) -> None:
        """Input was given a name with `--source`."""
        with self._sources(scheduler) as sources:
            _note(sources, name, identity, is_chosen=True)

    def claim(self, scheduler: str, name: str, identity: str) -> None:
        """A configured source has shown its identity."""
        with self._claiming:
            with self._sources(scheduler) as sources:
                _note(sources, name, identity, is_chosen=True)
                kinds = [type(it) for it in self._session.config.sources if it.name == name]
                rivals = sum(type(it) in kinds for it in self._session.config.sources) - 1
                own = [[identity]] if rivals else [[identity], []]
                unnamed = [
                    other
                    for other, source in sources.items()
                    if not source["is_chosen"] and source["identities"] in own
                ]
            for other in unnamed:
                log.info("Source %s takes over the jobs that were ingested as %s", name, other)
                if not rename_source(self._session, other, name):
                    raise UnavailableError(
                        f"{other} becomes {name} once a worker has stored what is in Kafka"
                    )
                self.drop(scheduler, other)

    def drop(self, scheduler: str, name: str) -> None:
        """Nothing is stored under this name any more."""
        with self._sources(scheduler) as sources:
            sources.pop(name, None)

    @contextmanager
    def _sources(self, scheduler: str) -> Iterator[dict[str, Any]]:
        with self._path.with_suffix(".lock").open("a") as lock:
            flock(lock, LOCK_EX)
            state = read_state(self._path)
            before = repr(state)
            yield state.setdefault(scheduler, {})
            if repr(state) != before:
                write_state(self._path, state)


def _fitting_name(sources: dict[str, Any], identity: str) -> str | None:
    names = [name for name, it in sources.items() if not identity or identity in it["identities"]]
    is_in_doubt = len(names) > 1
    if not names:
        # Input that stated no identity may have come from the same scheduler.
        names = [name for name, source in sources.items() if not source["identities"]]
        is_in_doubt = bool(names) and (len(sources) > 1 or sources[names[0]]["is_chosen"])
        if is_in_doubt:
            names.append(identity)
    if is_in_doubt:
        raise UsageError(f"this input could belong to {' or '.join(names)}: name it with --source")
    return names[0] if names else None


def _note(sources: dict[str, Any], name: str, identity: str, *, is_chosen: bool) -> None:
    source = sources.setdefault(name, {"identities": [], "is_chosen": False})
    source["is_chosen"] = source["is_chosen"] or is_chosen
    if identity and identity not in source["identities"]:
        source["identities"].append(identity)
