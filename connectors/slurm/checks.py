"""What `doctor` tries on a cluster, and what `init` finds there."""

import os
import pwd
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Final

from jobledger.connectors.base import Context
from jobledger.connectors.slurm import commands, hook
from jobledger.connectors.slurm.sacct_polling import ENDED, Sacct
from jobledger.connectors.slurm.settings import JobcompKafka, Settings
from jobledger.connectors.slurm.squeue import SqueueStream
from jobledger.schemas.errors import LedgerError
from jobledger.schemas.findings import Finding, failed, ok, warning
from jobledger.schemas.times import now_ms

HOOK_LINES: Final = "JobCompType=jobcomp/script\nJobCompLoc=/usr/local/sbin/jobledger-hook"
_ADD: Final = "Put into slurm.conf, then restart slurmctld:\n"
_UNSET: Final = re.compile(r"|\(null\)|(\w+/)?none")
_setting = re.compile(r"(?m)^(\w+)\s+= (.*)$").findall


def _config(settings: Settings, command: str = "scontrol") -> dict[str, str]:
    """What the daemon runs with, less what is switched off."""
    other = [f"--cluster={settings.cluster}"] if settings.cluster and command == "scontrol" else []
    shown = commands.output_of(settings, command, [*other, "show", "config"])
    return {
        name: value for name, value in dict(_setting(shown)).items() if not _UNSET.fullmatch(value)
    }


def detect() -> list[dict[str, Any]]:
    settings = Settings(name="slurm", timeout=20)
    if not commands.path_of(settings, "scontrol") or not _is_configured():
        return []
    try:
        config = _config(settings)
    except LedgerError:  # `doctor` will say why
        return [{"name": "slurm", "kind": "slurm"}]
    source: dict[str, Any] = {"name": config.get("ClusterName", "slurm"), "kind": "slurm"}
    log = config.get("JobCompLoc", "")
    if config.get("JobCompType") == "jobcomp/filetxt" and os.path.isfile(log):
        source["jobcomp_log"] = log
    elif hook.DEFAULT_SPOOL.is_dir():
        source["spool"] = str(hook.DEFAULT_SPOOL)
    if "AccountingStorageType" not in config:
        source["sacct"] = False
    return [source]


def _is_configured() -> bool:
    """With no slurm.conf, Slurm's commands would ask DNS for a controller."""
    folders = ("/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf", "/usr/local/etc")
    return any(name in os.environ for name in ("SLURM_CONF", "SLURM_CONF_SERVER")) or any(
        os.path.isfile(f"{folder}/slurm.conf") for folder in folders
    )


def check(settings: Settings, context: Context) -> Iterator[Finding]:
    if settings.spool and not os.access(settings.spool, os.R_OK | os.W_OK | os.X_OK):
        yield failed(f"cannot read and delete in {settings.spool}", _make_spool(settings, "slurm"))
    elif settings.spool:
        yield ok(f"can read and delete in {settings.spool}")
    if settings.jobcomp_log and not os.access(settings.jobcomp_log, os.R_OK):
        yield failed(f"cannot read {settings.jobcomp_log}", "Let jobledger's user read it.")
    elif settings.jobcomp_log:
        yield ok(f"can read {settings.jobcomp_log}")
    if settings.jobcomp_kafka:
        yield _kafka(settings, settings.jobcomp_kafka, context)
    if settings.sacct is False and settings.squeue is False:
        return
    if not commands.path_of(settings, "scontrol"):
        text = "without Slurm's commands there is no used CPU time, and no job until it ends"
        is_wanted = (
            settings.sacct or settings.squeue or not (settings.paths() or settings.jobcomp_kafka)
        )
        yield (failed if is_wanted else warning)(text, "Set `bin` to the folder of sacct.")
        return
    config = _config(settings)
    yield ok(f"the controller of {config.get('ClusterName')} answers")
    yield from _completion_feed(settings, config)
    if settings.squeue is not False:
        next(SqueueStream(settings).poll({}))
        yield ok("squeue lists the queue")
    has_database = settings.sacct is not False
    if has_database:
        now = now_ms() // 1000
        records = sum(1 for _ in Sacct(settings).records(now - 3600, now, ENDED))
        yield ok(f"sacct has {records:,} records of the last hour")
        yield from _accounting(config)
    yield from _privacy(settings, config, has_database)


def _kafka(settings: Settings, access: JobcompKafka, context: Context) -> Finding:
    from jobledger.connectors.slurm.kafka import KafkaStream  # aiokafka is slow to import

    with closing(KafkaStream(settings, access, context, has_sacct=True)) as stream:
        try:
            next(stream.poll({}))
        except LedgerError as error:
            return failed(str(error))
    return ok("the completion topic can be read")


def _completion_feed(settings: Settings, config: dict[str, str]) -> Iterator[Finding]:
    kind, place = config.get("JobCompType"), Path(config.get("JobCompLoc", ""))
    chain = f" --chain {place}" if kind == "jobcomp/script" else ""
    install = f"jobledger slurm-hook --output /usr/local/sbin/jobledger-hook{chain}\n"
    if settings.jobcomp_log and kind != "jobcomp/filetxt":
        lines = f"JobCompType=jobcomp/filetxt\nJobCompLoc={settings.jobcomp_log}"
        yield failed(f"Slurm does not write {settings.jobcomp_log}", _ADD + lines)
    if settings.jobcomp_kafka and kind != "jobcomp/kafka":
        yield failed("Slurm sends nothing to Kafka", f"{_ADD}JobCompType=jobcomp/kafka")
    if not settings.spool:
        if not settings.jobcomp_log and kind in (None, "jobcomp/script"):
            yield warning(
                "with no completion hook, a job's end shows only at the next poll",
                "docs/getting-started.md shows how to add it.",
            )
    elif kind != "jobcomp/script":
        yield failed("Slurm does not run the hook", install + _ADD + HOOK_LINES)
    elif not os.access(place, os.R_OK):
        yield warning(f"cannot read {place} here, so the hook was not checked")
    elif str(settings.spool).encode() not in place.read_bytes():
        text = f"{place} does not write to {settings.spool}"
        is_ours = hook.SIGNATURE.encode() in place.read_bytes()
        anew = f"jobledger slurm-hook --output {place}"
        yield failed(text, anew if is_ours else install + _ADD + HOOK_LINES)
    elif settings.spool.is_dir():
        slurm_user, _, uid = config.get("SlurmUser", "root(0)").rstrip(")").partition("(")
        status = settings.spool.stat()
        if uid in ("0", str(status.st_uid)) and (status.st_mode & 0o2000 or _is(uid)):
            yield ok("Slurm runs the hook")
        else:
            text = "the hook may be unable to write records, or jobledger to read them"
            yield warning(text, _make_spool(settings, slurm_user))


def _accounting(config: dict[str, str]) -> Iterator[Finding]:
    if "JobAcctGatherType" not in config:
        line = "JobAcctGatherType=jobacct_gather/cgroup"
        yield warning("Slurm does not measure used CPU time and memory", _ADD + line)
    tracked = config.get("AccountingStorageTRES", "").split(",")
    if "gpu" in config.get("GresTypes", "").split(",") and "gres/gpu" not in tracked:
        line = f"AccountingStorageTRES={','.join([*filter(None, tracked), 'gres/gpu'])}"
        yield failed("Slurm does not account for GPUs", _ADD + line)


def _privacy(settings: Settings, config: dict[str, str], has_database: bool) -> Iterator[Finding]:
    """With PrivateData=jobs, the commands show an ordinary user only their own, and no error."""
    if _is("0") or config.get("SlurmUser", "").endswith(f"({os.geteuid()})"):
        return
    configs = [config, _config(settings, "sacctmgr")] if has_database else [config]
    if not any("jobs" in it.get("PrivateData", "").split(",") for it in configs):
        return
    user = pwd.getpwuid(os.geteuid()).pw_name
    ask = ["--noheader", "--parsable2", "show", "user", user, "format=AdminLevel"]
    level = commands.output_of(settings, "sacctmgr", ask).strip() if has_database else ""
    if level not in ("Operator", "Administrator"):
        grant = f"sacctmgr add user {user} Account=root AdminLevel=Operator"
        remedy = grant if has_database else "Run jobledger as SlurmUser."
        yield failed(f"PrivateData hides other users' jobs from {user}", remedy)


def _is(uid: str) -> bool:
    return uid == str(os.geteuid())


def _make_spool(settings: Settings, slurm_user: str) -> str:
    return f"install -d -m 2770 -o {slurm_user} -g {os.getegid()} {settings.spool}"
