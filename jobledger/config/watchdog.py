"""The `[watchdog]` section and its rules."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, field

from jobledger.config.charging import Member, Name
from jobledger.schemas.endpoints import check_endpoint
from jobledger.schemas.facts import ELIGIBLE_PHASES, WAITING_PHASES

Amount = Annotated[float, Meta(ge=0, le=1e15)]
Positive = Annotated[float, Meta(gt=0, le=1e15)]


class Rule(Struct, tag_field="kind", forbid_unknown_fields=True, kw_only=True):
    name: str = ""  # default: its kind

    def __post_init__(self) -> None:
        self.name = self.name or self.kind

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class JobRule(Rule, kw_only=True):
    only: list[Member] = []


class CpuUnderuse(JobRule, tag="cpu-underuse"):
    below: Positive = 0.25
    after_minutes: Amount = 30


class CpuOveruse(JobRule, tag="cpu-overuse"):
    above: Positive = 1.5
    after_minutes: Amount = 10


class MemoryUnderuse(JobRule, tag="memory-underuse"):
    below: Positive = 0.25
    after_minutes: Amount = 30


class MemoryOveruse(JobRule, tag="memory-overuse"):
    above: Positive = 1
    after_minutes: Amount = 0


class Restarts(JobRule, tag="restarts"):
    runs: Annotated[int, Meta(ge=2)] = 5


class LongWait(JobRule, tag="long-wait"):
    hours: Positive = 24
    phases: list[str] = field(default_factory=lambda: list(ELIGIBLE_PHASES))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.phases or not set(self.phases) <= set(WAITING_PHASES):
            raise ValueError(f"`phases` takes {', '.join(WAITING_PHASES)}")


class Budget(Rule, tag="budget", kw_only=True):
    limit: Positive
    measure: Literal["core_hours", "gpu_hours", "cost"] = "core_hours"
    period: Literal["month", "quarter", "year"] = "month"
    account: Name | None = None  # with neither, the limit holds for each account
    project: Name | None = None
    warn_at: Annotated[list[Positive], Meta(min_length=1)] = field(default_factory=lambda: [0.8, 1])

    def __post_init__(self) -> None:
        if self.account and self.project:
            raise ValueError("a budget is for an `account` or a `project`, not both")
        self.name = self.name or "-".join(filter(None, [self.kind, self.account, self.project]))


AnyRule = CpuUnderuse | CpuOveruse | MemoryUnderuse | MemoryOveruse | Restarts | LongWait | Budget


def check_rule_kinds(table: Any) -> None:
    """msgspec's own message for a wrong tag does not list the right ones."""
    kinds = [rule.__struct_config__.tag for rule in get_args(AnyRule)]
    match table:
        case {"rule": [*rules]}:
            for number, rule in enumerate(rules, 1):
                if isinstance(rule, dict) and rule.get("kind") not in kinds:
                    raise ValueError(f"rule {number}: `kind` must be one of {', '.join(kinds)}")


class WatchdogSettings(Struct, forbid_unknown_fields=True):
    rules: list[AnyRule] = field(name="rule", default_factory=list)
    webhook: str | None = None
    webhook_file: Path | None = None  # for an address that is itself a secret
    webhook_env: str | None = None
    look_back_hours: Annotated[float, Meta(gt=0, le=1e6)] = 24

    def __post_init__(self) -> None:
        if not self.rules:
            raise ValueError('add a [[watchdog.rule]], such as one with kind = "cpu-underuse"')
        if self.webhook and (self.webhook_file or self.webhook_env):
            raise ValueError("give only one of `webhook`, `webhook_file` and `webhook_env`")
        if self.webhook:
            check_endpoint(self.webhook)
        names = [rule.name for rule in self.rules]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two rules are named {twice[0]!r}: give each a `name` of its own")

    def check_budgets(self, projects: Collection[str], has_rates: bool) -> None:
        for rule in self.rules:
            if isinstance(rule, Budget):
                if rule.project and rule.project not in projects:
                    raise ValueError(
                        f"rule {rule.name!r}: no [[project]] is named {rule.project!r}"
                    )
                if rule.measure == "cost" and not has_rates:
                    raise ValueError(f"rule {rule.name!r}: a budget of cost needs a [[rate]]")
