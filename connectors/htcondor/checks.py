"""What `doctor` tries on an access point, and what `init` finds there."""

import re
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

from jobledger.connectors.base import Context
from jobledger.connectors.htcondor.live import schedd_of
from jobledger.connectors.htcondor.schedd.local import config_values, list_queue, local_schedd
from jobledger.connectors.htcondor.settings import Settings
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.findings import Finding, failed, ok, warning

ATTRIBUTES: Final = (
    "Owner", "AcctGroup", "AcctGroupUser", "AccountingGroup", "DAGNodeName", "JobBatchName",
    "JobUniverse", "RequestCpus", "RequestGpus", "RequestMemory", "RoutedToJobId", "QDate",
    "JobCurrentStartDate", "JobStatus", "RemoteUserCpu", "RemoteSysCpu", "StartdPrincipal",
)  # fmt: skip
_ADD: Final = "Add to /etc/condor/config.d/50-jobledger.conf, then run condor_reconfig:\n"
_ATTRS: Final = "EVENT_LOG_JOB_AD_INFORMATION_ATTRS"
_OPTIONS: Final = "EVENT_LOG_FORMAT_OPTIONS"
_ENOUGH_BYTES: Final = 100_000_000


def _config(*names: str) -> dict[str, str]:
    return {name: value or "" for name, value in config_values(*names).items()}


def detect() -> list[dict[str, Any]]:
    if (local := local_schedd()) is None:
        return []
    config = _config("DAEMON_LIST", "LOG", "FULL_HOSTNAME")
    if "schedd" not in _words(config["DAEMON_LIST"]):
        return []
    name = (config["FULL_HOSTNAME"] or socket.gethostname()).partition(".")[0]
    event_log = local.event_log or Path(config["LOG"], "EventLog")
    return [{"name": name, "kind": "htcondor", "event_log": str(event_log)}]


def check(settings: Settings, context: Context) -> Iterator[Finding]:
    local, schedd = local_schedd(), schedd_of(settings)
    if local and (log := settings.event_log):
        if local.event_log is None and not log.exists():
            yield failed("HTCondor writes no event log", f"{_ADD}EVENT_LOG = {log}")
            yield from _log_settings()
        elif local.event_log and local.event_log.resolve() == log.resolve():
            yield from _log_settings()
            if settings.schedd and local.history and not schedd.history:
                yield warning(
                    "without the history, runs whose end is not logged stay unproven",
                    f"Let jobledger's user read {local.history}.",
                )
        else:
            yield warning(f"this host's EVENT_LOG is not {log}, so its settings were not checked")
    for path in (settings.event_log, schedd.history, schedd.epoch_history):
        if path:
            yield _readable(path)
    for path in (*settings.user_logs, *settings.history_folders):
        if not any(Path(path.anchor).glob(str(path.relative_to(path.anchor)))):
            yield warning(f"nothing that this user can see matches {path}")
    if schedd.address_file:
        try:
            yield ok(f"the schedd lists {len(list_queue(schedd.address_file)):,} jobs")
        except UnavailableError as error:
            yield failed(
                f"the schedd does not list its queue: {error}",
                "Give jobledger's user READ access, or set `schedd = false` to read only files.",
            )


def _log_settings() -> Iterator[Finding]:
    config = _config(
        _ATTRS, _OPTIONS, "EVENT_LOG_MAX_SIZE", "MAX_EVENT_LOG", "EVENT_LOG_MAX_ROTATIONS"
    )
    size = config["EVENT_LOG_MAX_SIZE"]
    size = size if size.isdecimal() else config["MAX_EVENT_LOG"]
    rotations = config["EVENT_LOG_MAX_ROTATIONS"]
    # 0 turns rotation off.
    is_small = (
        size.isdecimal()
        and rotations.isdecimal()
        and 0 < int(size) * int(rotations) < _ENOUGH_BYTES
    )
    missing = [it for it in ATTRIBUTES if it.lower() not in _words(config[_ATTRS])]
    is_dated = {"iso_date", "utc"} <= _words(config[_OPTIONS])
    if is_small:
        lines = f"EVENT_LOG_MAX_SIZE = {_ENOUGH_BYTES}\nEVENT_LOG_MAX_ROTATIONS = 10"
        yield warning("the log rotates so soon that a short outage loses events", _ADD + lines)
    if missing:
        line = f"{_ATTRS} = $({_ATTRS}) {' '.join(missing)}"
        yield warning("the log lacks attributes that tell whose a job is, or its size", _ADD + line)
    if not is_dated:
        line = f"{_OPTIONS} = $({_OPTIONS}) ISO_DATE UTC"
        yield warning("the year or time zone of events has to be inferred", _ADD + line)
    if is_dated and not (is_small or missing):
        yield ok("the event log's settings are complete")


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\s,]+", text.lower()))


def _readable(path: Path) -> Finding:
    try:
        path.open("rb").close()
    except FileNotFoundError:
        if path.parent.is_dir():
            return warning(f"{path} does not exist yet", "HTCondor creates it with the next job.")
        return failed(f"there is no folder {path.parent}")
    except OSError as error:
        return failed(f"cannot read {path}: {error.strerror}", "Let jobledger's user read it.")
    return ok(f"{path} can be read")
