"""Finds this host's schedd in its HTCondor config, and asks a schedd for its queue."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Final, NamedTuple

from jobledger.connectors.htcondor.history.ads import NAMES
from jobledger.schemas.errors import UnavailableError

QUERY_TIMEOUT: Final = 300
_CLIENT: Final = Path(__file__).with_name("client.py")
# Where HTCondor looks when CONDOR_CONFIG is not set.
_USUAL_CONFIGS: Final = (
    "/etc/condor/condor_config", "/usr/local/etc/condor_config", "~condor/condor_config",
)  # fmt: skip


class LocalSchedd(NamedTuple):
    event_log: Path | None
    address_file: Path | None
    history: Path | None
    epoch_history: Path | None


def local_schedd() -> LocalSchedd | None:
    """None on a host without HTCondor. Reads the config, and contacts nothing."""
    if "CONDOR_CONFIG" not in os.environ and not any(
        os.path.isfile(os.path.expanduser(path)) for path in _USUAL_CONFIGS
    ):
        return None
    names = ("EVENT_LOG", "SCHEDD_ADDRESS_FILE", "HISTORY", "JOB_EPOCH_HISTORY")
    values = config_values(*names)
    return LocalSchedd(*(Path(value) if value else None for value in values.values()))


def config_values(*names: str) -> dict[str, str | None]:
    return dict(json.loads(_ask("config", *names)))


def list_queue(address_file: Path) -> list[bytes]:
    """Every job in the queue, as a line of JSON. Raises UnavailableError."""
    try:
        address, version, *_ = address_file.read_text(errors="replace").splitlines()
    except OSError as error:
        raise UnavailableError(f"cannot read {address_file}: {error.strerror}") from None
    except ValueError:
        address = version = ""
    if not (address.startswith("<") and version.startswith("$CondorVersion")):
        raise UnavailableError(f"{address_file} does not hold a schedd's address")
    try:
        return _ask("queue", address, version, *NAMES.values()).splitlines()
    except UnavailableError as error:
        # A newer package cannot always authenticate with an older schedd; its own tool can.
        if "authenticate" not in str(error).lower() or not (tool := shutil.which("condor_q")):
            raise
    command = (tool, "-allusers", "-json", "-attributes", ",".join(NAMES.values()))
    listing = _run(*command, _CONDOR_SCHEDD_ADDRESS_FILE=str(address_file), _CONDOR_SCHEDD_HOST="")
    return [
        json.dumps(ad | {"ServerTime": None}).encode()
        for ad in json.loads(listing.decode(errors="replace").strip() or "[]")
    ]


def _ask(*arguments: str) -> bytes:
    return _run(sys.executable, "-P", str(_CLIENT), *arguments)


def _run(*command: str, **environment: str) -> bytes:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=QUERY_TIMEOUT,
            env=os.environ | environment,
        )
    except subprocess.TimeoutExpired:
        raise UnavailableError(f"no answer in {QUERY_TIMEOUT} s") from None
    if done.returncode:
        raise UnavailableError(" ".join(done.stderr.decode(errors="replace").split())[:300])
    return done.stdout
