"""Keeps the names of erased users out of what is stored, however often input is read again."""

import re
from hashlib import sha256
from typing import Final, NamedTuple

from jobledger.schemas.batch import Batch, Reject
from jobledger.schemas.facts import DESCRIBED, ERASURE, Fact, erased
from jobledger.store.ledger import Ledger
from jobledger.streams.timeline.lives import facts_by_job

_AUTHORITY: Final = 3
_USER: Final = 4
_JOB_NAME: Final = 7
_WORD_START: Final = re.compile(r"(?<!\w)\S")


class Erasure(NamedTuple):
    """A row of the `erasures` table."""

    salt: str
    digest: str
    length: int
    source: str
    until: int
    pseudonym: str

    def is_of(self, user: str) -> bool:
        return len(user) == self.length and digest_of(user, self.salt) == self.digest

    def applied_to(self, text: str) -> str:
        """`text` with the pseudonym wherever the name stands as a word."""
        for word in reversed(list(_WORD_START.finditer(text))):
            start, end = word.start(), word.start() + self.length
            if self.is_of(text[start:end]) and not re.match(r"\w", text[end : end + 1]):
                text = text[:start] + self.pseudonym + text[end:]
        return text


def digest_of(user: str, salt: str) -> str:
    return sha256(f"{salt}{user}".encode()).hexdigest()


def read_erasures(ledger: Ledger) -> list[Erasure]:
    sql = f"SELECT {', '.join(Erasure._fields)} FROM erasures FINAL ORDER BY until, salt"
    return [Erasure._make(row) for row in ledger.rows(sql)]


class Eraser:
    """The erasures that apply to one source."""

    def __init__(self, erasures: list[Erasure], source: str) -> None:
        self._erasures = [it for it in erasures if it.source in ("", source)]
        self._by_user: dict[str, list[Erasure]] = {}

    def facts(self, facts: list[Fact]) -> list[Fact] | None:
        """A key's facts, given in order, less erased users and the names of their jobs. None if
        they hold neither."""
        if not any(fact[2] == DESCRIBED and self._pseudonym(fact) for fact in facts):
            return None
        cleaned = [fact for job in facts_by_job(facts) for fact in self._job(job)]
        return None if set(cleaned) == set(facts) else cleaned

    def clean_rejects(self, batch: Batch) -> None:
        batch.rejects = [self.reject(it) for it in batch.rejects]

    def reject(self, reject: Reject) -> Reject:
        texts = cleaned = (reject.origin, reject.reason, reject.key, reject.excerpt)
        for erasure in self._erasures:
            origin, reason, key, excerpt = map(erasure.applied_to, cleaned)
            cleaned = (origin, reason, key, excerpt)
        # An excerpt that shows the user may show the name of their job too.
        return reject if cleaned == texts else Reject(origin, reason, "", reject.at, key)

    def _job(self, facts: list[Fact]) -> list[Fact]:
        marks = [
            erased(fact[0], pseudonym)
            for fact in facts
            if fact[2] == DESCRIBED and (pseudonym := self._pseudonym(fact))
        ]
        if not marks:
            return facts
        return marks + [_nameless(it) for it in facts if it[2:4] != (DESCRIBED, ERASURE)]

    def _pseudonym(self, description: Fact) -> str | None:
        """A pseudonym can itself be erased later."""
        user: str | None = description[_USER]
        pseudonym = user if description[_AUTHORITY] == ERASURE else None
        since = description[0]
        while user and (later := [it for it in self._erasures_of(user) if it.until >= since]):
            user = pseudonym = later[0].pseudonym
            since = later[0].until + 1
        return pseudonym

    def _erasures_of(self, user: str) -> list[Erasure]:
        if user not in self._by_user:
            self._by_user[user] = [it for it in self._erasures if it.is_of(user)]
        return self._by_user[user]


def _nameless(fact: Fact) -> Fact:
    if fact[2] != DESCRIBED:
        return fact
    return tuple(None if index in (_USER, _JOB_NAME) else part for index, part in enumerate(fact))
