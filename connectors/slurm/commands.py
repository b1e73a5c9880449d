"""Runs `sacct` and `squeue`."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Sequence
from typing import Final

from jobledger.connectors.slurm.settings import Settings
from jobledger.schemas.errors import LedgerError, UnavailableError

# These would filter or reshape the output.
_USERS_DEFAULTS: Final = ("SACCT_", "SQUEUE_")
_ENVIRONMENT: Final = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC"}


def path_of(settings: Settings, command: str) -> str | None:
    return shutil.which(command, path=settings.bin)


def delimiter() -> str:
    """One that no user can have put into a job's name."""
    return f"\x1f{secrets.token_hex(4)}\x1f"


def output_of(settings: Settings, command: str, arguments: Sequence[str]) -> str:
    if (path := path_of(settings, command)) is None:
        raise LedgerError(
            f"{command} is not in {settings.bin or 'PATH'}: set `bin` to its folder,"
            f" or `{command} = false`"
        )
    inherited = {
        name: it for name, it in os.environ.items() if not name.startswith(_USERS_DEFAULTS)
    }
    try:
        done = subprocess.run(
            [path, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=inherited | _ENVIRONMENT,
            timeout=settings.timeout,
        )
    except subprocess.TimeoutExpired:
        raise UnavailableError(f"{command} gave no answer in {settings.timeout:g} s") from None
    complaint = " ".join(done.stderr.decode(errors="replace").split())[-300:]
    if "accounting storage is disabled" in complaint:
        raise LedgerError("this cluster has no accounting database: set `sacct = false`")
    # sacct can report a failed query and still exit with 0.
    if done.returncode or ("error:" in complaint and not done.stdout.strip()):
        raise UnavailableError(f"{command} failed: {complaint or f'status {done.returncode}'}")
    return done.stdout.decode(errors="replace")
