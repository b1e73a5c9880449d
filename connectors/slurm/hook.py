"""The script for `jobcomp/script`, and the files that it leaves in the spool."""

from pathlib import Path
from shlex import quote
from typing import Final

from jobledger.connectors.slurm.collector import bad_record
from jobledger.connectors.slurm.completions import VARIABLES, completion
from jobledger.connectors.slurm.record import Record
from jobledger.schemas.batch import Reject

DEFAULT_SPOOL: Final = Path("/var/spool/jobledger")
SUFFIX: Final = ".job"
SIGNATURE: Final = "Written by `jobledger slurm-hook`."
# A file is these two, and between them NAME=value. Each is followed by a zero byte, which is the
# only one that a job's name cannot hold.
FIRST: Final = b"jobledger-slurm-1\0"
LAST: Final = b"\0end\0"


def script(spool: Path, chain: Path | None) -> str:
    fields = " \\\n        ".join(f'"{name}=${name}"' for name in VARIABLES)
    ending = f'exec {quote(str(chain))} "$@"' if chain else 'exit "$jobledger_status"'
    return f"""#!/bin/sh
# {SIGNATURE} Slurm runs it as JobCompLoc, once for each job that ends.
jobledger_spool={quote(str(spool))}
(
    umask 027
    file="$jobledger_spool/$END-$JOBID-$$"{SUFFIX}
    [ -d "$jobledger_spool" ] || mkdir -p -m 770 "$jobledger_spool"
    printf '%s\\000' {FIRST[:-1].decode()} \\
        {fields} \\
        {LAST[1:-1].decode()} >"$file" && exec sync "$file" "$jobledger_spool"
)
jobledger_status=$?
if [ "$jobledger_status" != 0 ]; then
    logger -t jobledger "cannot write job $JOBID to $jobledger_spool"
fi
{ending}
"""


def read(data: bytes, origin: str) -> Record | Reject:
    if not (data.startswith(FIRST) and data.endswith(LAST)):
        return bad_record(origin, "the hook did not finish writing it", data)
    fields = data.decode(errors="replace").split("\0")
    try:
        return completion(dict(field.partition("=")[::2] for field in fields))
    except ValueError as error:
        return bad_record(origin, error, data)
