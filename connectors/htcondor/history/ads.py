"""The attributes of a job ad that accounting needs, whichever format it was written in."""

from collections.abc import Mapping
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Struct, field

MAX_EXPRESSION_LENGTH: Final = 2000

# Unix seconds. HTCondor writes 0 or -1 for none.
type Date = Annotated[int, Meta(ge=-1, lt=7_000_000_000)]
type Amount = Annotated[float, Meta(ge=0, lt=1e12)]
type Count = Annotated[int, Meta(ge=0, lt=2**31)]
type Code = Annotated[int, Meta(ge=-(2**32), le=2**32)]


class Ad(Struct, forbid_unknown_fields=True, gc=False):
    cluster: Count | None = field(name="ClusterId", default=None)
    proc: Count | None = field(name="ProcId", default=None)
    global_id: str = field(name="GlobalJobId", default="")
    my_type: str | None = field(name="MyType", default=None)  # absent from a choice of attributes
    owner: str | None = field(name="Owner", default=None)
    group: str | None = field(name="AcctGroup", default=None)
    group_user: str | None = field(name="AcctGroupUser", default=None)
    group_and_user: str | None = field(name="AccountingGroup", default=None)
    node_name: str | None = field(name="DAGNodeName", default=None)
    batch_name: str | None = field(name="JobBatchName", default=None)
    universe: Code = field(name="JobUniverse", default=0)
    routed_to: str | None = field(name="RoutedToJobId", default=None)
    startd: str | None = field(name="StartdPrincipal", default=None)

    requested_cores: Amount | None = field(name="RequestCpus", default=None)
    requested_gpus: Amount | None = field(name="RequestGPUs", default=None)
    requested_memory: Amount | None = field(name="RequestMemory", default=None)
    cores: Amount | None = field(name="CpusProvisioned", default=None)
    gpus: Amount | None = field(name="GPUsProvisioned", default=None)
    memory: Amount | None = field(name="MemoryProvisioned", default=None)
    slot_cores: Amount | None = field(name="MachineAttrCpus0", default=None)
    slot_weight: Amount | None = field(name="MachineAttrSlotWeight0", default=None)
    host: str | None = field(name="RemoteHost", default=None)
    last_host: str | None = field(name="LastRemoteHost", default=None)
    all_hosts: str | None = field(name="AllRemoteHosts", default=None)
    max_hosts: Count = field(name="MaxHosts", default=1)

    status: Code = field(name="JobStatus", default=0)
    exit_code: Code | None = field(name="ExitCode", default=None)
    was_signalled: bool = field(name="ExitBySignal", default=False)
    leaves_on_exit: bool = field(name="OnExitRemove", default=True)
    vacate_code: Code = field(name="VacateReasonCode", default=0)

    queued: Date = field(name="QDate", default=0)
    first_start: Date = field(name="JobStartDate", default=0)
    previous_start: Date = field(name="JobLastStartDate", default=0)
    start: Date = field(name="JobCurrentStartDate", default=0)
    executing: Date = field(name="JobCurrentStartExecutingDate", default=0)
    output: Date = field(name="JobCurrentStartTransferOutputDate", default=0)
    vacated: Date = field(name="LastVacateTime", default=0)
    renewed: Date = field(name="LastJobLeaseRenewal", default=0)
    suspended_at: Date = field(name="LastSuspensionTime", default=0)
    completed: Date = field(name="CompletionDate", default=0)
    status_since: Date = field(name="EnteredCurrentStatus", default=0)
    shadow_since: Date = field(name="ShadowBday", default=0)
    epoch_written: Date = field(name="EpochWriteDate", default=0)
    epoch_type: str = field(name="EpochAdType", default="EPOCH")
    listed: Date = field(name="ServerTime", default=0)

    shadows: Count = field(name="JobRunCount", default=0)  # reconnects count too
    matches: Count = field(name="NumJobMatches", default=0)
    executions: Count | None = field(name="NumJobStarts", default=None)
    exits: Count = field(name="NumJobCompletions", default=0)

    wall: Amount | None = field(name="RemoteWallClockTime", default=None)
    last_wall: Amount | None = field(name="LastRemoteWallClockTime", default=None)
    committed: Amount = field(name="CommittedTime", default=0)
    slot_time: Amount | None = field(name="CumulativeSlotTime", default=None)
    suspension: Amount = field(name="CumulativeSuspensionTime", default=0)
    committed_suspension: Amount = field(name="CommittedSuspensionTime", default=0)
    cpu_user: Amount | None = field(name="RemoteUserCpu", default=None)
    cpu_system: Amount | None = field(name="RemoteSysCpu", default=None)
    all_cpu_user: Amount | None = field(name="CumulativeRemoteUserCpu", default=None)
    all_cpu_system: Amount | None = field(name="CumulativeRemoteSysCpu", default=None)
    resident_kb: Amount | None = field(name="ResidentSetSize", default=None)
    starter_age: Amount = field(name="StatsLifetimeStarter", default=0)  # at the last CPU figure


NAMES: Final = {it.encode_name.lower(): it.encode_name for it in msgspec.structs.fields(Ad)}
TEXTS: Final = frozenset(
    it.encode_name.lower() for it in msgspec.structs.fields(Ad) if it.type in (str, str | None)
)
_EVALUATED: Final = ("requestcpus", "requestgpus", "onexitremove", "acctgroup", "accountinggroup")


def expression(text: str) -> str:
    """As HTCondor's JSON spells a value that is not a literal."""
    return f"/Expr({text})/"


def ad_of(attributes: Mapping[str, Any]) -> Ad:
    """Names are in lower case, and None is undefined. Raises ValueError."""
    wanted = {}
    for name in NAMES.keys() & attributes.keys():
        value = attributes[name]
        if _is_expression(value):
            if name in _EVALUATED:
                value = _evaluate(value[6:-2], attributes)
                value = bool(value) if name == "onexitremove" else value
            elif name == "requestmemory" or name in TEXTS:
                continue
        if name in TEXTS and value is not None:
            value = str(value)
        if value is not None and not (type(value) is float and value < 0):
            wanted[NAMES[name]] = value
    try:
        return msgspec.convert(wanted, Ad, strict=False)
    except msgspec.ValidationError as error:
        name = str(error).rpartition("$.")[2].rstrip("`")
        kind = "a Unix time" if name.endswith(("Date", "Status")) and name != "JobStatus" else ""
        raise ValueError(f"its {name} is not {kind or 'a value that it can have'}") from None


def _is_expression(value: Any) -> bool:
    return type(value) is str and value.startswith("/Expr(")


def _evaluate(text: str, attributes: Mapping[str, Any]) -> Any:
    """Among the ad's literals only, which bounds the work. None if that gives no value."""
    import classad2

    if len(text) > MAX_EXPRESSION_LENGTH:
        return None
    words = text.lower()
    literals = {
        name: value
        for name, value in attributes.items()
        if name in words and type(value) in (int, float, bool, str) and not _is_expression(value)
    }
    try:
        value = classad2.ExprTree(text).eval(classad2.ClassAd(literals))
    except classad2.ClassAdException, ValueError, TypeError, OverflowError, SystemError:
        return None
    return value if type(value) in (int, float, bool, str) else None
