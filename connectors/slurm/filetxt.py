"""Reads the log of `jobcomp/filetxt`.

Nothing in it is quoted, and users choose Name, WorkDir and WcKey. A record is read only if each
of the stretches between those three occurs exactly once.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Final
from zlib import crc32

from jobledger.connectors.following import Framing
from jobledger.connectors.slurm.clock import Clock
from jobledger.connectors.slurm.collector import bad_record
from jobledger.connectors.slurm.completions import completion
from jobledger.connectors.slurm.delimited import UNDECIDABLE
from jobledger.connectors.slurm.record import Record
from jobledger.schemas.batch import Reject

BEGINNING: Final = re.compile(rb"^(?:\xef\xbb\xbf)?JobId=\d+ UserId=", re.MULTILINE)
_LAST_FIELDS: Final = re.compile(rb" DerivedExitCode=\S+ ExitCode=\S+ ?\r?\n")
_STRETCHES: Final = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"\AJobId=(?P<JOBID>\d+) UserId=(?P<USERNAME>[^(\n]*)\(\d+\) GroupId=[^(\n]*\(\d+\) Name=",
        r" JobState=(?P<JOBSTATE>\w+) Partition=(?P<PARTITION>\S*) TimeLimit=\S*"
        r" StartTime=(?P<START>\S+) EndTime=(?P<END>\S+) NodeList=(?P<NODES>\S*) NodeCnt=\d+"
        r" ProcCnt=(?P<PROCS>\d+) WorkDir=",
        r" ReservationName=[^=\n]* (?:Tres=(?P<TRES>\S*)|Gres=\S*) Account=(?P<ACCOUNT>[^=\n]*)"
        r" QOS=[^=\n]* WcKey=",
        r" Cluster=(?P<CLUSTER>\S*) SubmitTime=(?P<SUBMIT>\S+) EligibleTime=(?P<ELIGIBLE>\S+)"
        r"(?: ArrayJobId=(?P<ARRAYJOBID>\d+) ArrayTaskId=(?P<ARRAYTASKID>\d+))?"
        r"(?: (?:Het|Pack)JobId=(?P<HETJOBID>\d+) (?:Het|Pack)JobOffset=(?P<HETJOBOFFSET>\d+))?"
        r" DerivedExitCode=\S+ ExitCode=(?P<EXITCODE>\d+:\d+) *$",
    )
]
_HALF_HOUR: Final = 1_800_000


def _identity(head: bytes) -> str | None:
    line, end, _ = head.partition(b"\n")
    return f"{crc32(line):08x}" if end else None


def _boundary(data: bytes) -> int:
    """After the last line that ends a record."""
    end = len(data)
    while (start := data.rfind(b" DerivedExitCode=", 0, end)) >= 0:
        if match := _LAST_FIELDS.match(data, start):
            return match.end()
        end = start
    return 0


FRAMING: Final = Framing(_identity, _boundary)


class Log:
    """One log, read in order."""

    def __init__(self, clock: Clock, latest: int = 0) -> None:
        self.clock = clock
        self.latest = latest  # the last record's end

    def read(self, data: bytes, name: str, offset: int) -> Iterator[Record | Reject]:
        starts = sorted({0, *(match.start() for match in BEGINNING.finditer(data)), len(data)})
        follows_open_text = False
        for start, end in pairwise(starts):
            text = data[start:end].decode("utf-8-sig", "replace").replace("\r\n", "\n")
            if not text.strip():
                continue
            origin = f"{name}:{offset + start}"
            found = [list(pattern.finditer(text)) for pattern in _STRETCHES]
            counts = [len(matches) for matches in found]
            parts = [matches[0] for matches in found if matches]
            is_in_order = all(a.end() <= b.start() for a, b in pairwise(parts))
            if follows_open_text:
                reason = "it follows an unfinished record, and may be part of that job's name"
                yield bad_record(origin, reason, text)
            elif max(counts) > 1 or not is_in_order:
                yield bad_record(origin, UNDECIDABLE, text)
            elif min(counts) == 0:
                yield bad_record(origin, "it is not a whole record of jobcomp/filetxt", text)
            else:
                yield self._record(parts, origin, text)
                if rest := text[parts[-1].end() :].strip():
                    yield bad_record(origin, "the text after this record is no record", rest)
            # What looks like the next record may be the rest of this one's name.
            follows_open_text = bool(counts[0]) and " JobState=" not in text

    def _record(self, parts: list[re.Match[str]], origin: str, text: str) -> Record | Reject:
        fields = {name: value for part in parts for name, value in part.groupdict("").items()}
        fields["JOBNAME"] = text[parts[0].end() : parts[1].start()]
        try:
            record = completion(fields, self.clock)
        except ValueError as error:
            return bad_record(origin, error, text)
        if record.end:
            # Records are written as jobs end, so a step back shows that the clocks went back.
            if record.end < self.latest - _HALF_HOUR:
                record.end = self.clock.readings(record.end)[-1]
            if self.clock.met_repeated_hour:
                self.clock.settle(record, None)
            self.latest = record.end
        return record
