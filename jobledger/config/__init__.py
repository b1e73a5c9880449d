"""The config file."""

import os
import tomllib
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from jobledger.config.apel import ApelSettings
from jobledger.config.charging import Benchmark, ChargeSettings, Project, Rate, check_unique
from jobledger.config.clickhouse import ClickHouseSettings
from jobledger.config.feeds import FeedSettings
from jobledger.config.kafka import KafkaSettings
from jobledger.config.metrics import MetricsSettings
from jobledger.config.watchdog import WatchdogSettings, check_rule_kinds
from jobledger.config.web import WebSettings
from jobledger.connectors.base import SourceSettings, connector_modules
from jobledger.schemas.errors import UsageError
from jobledger.schemas.times import zone_named


def default_data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "jobledger"


class Config(Struct, forbid_unknown_fields=True, kw_only=True):
    data: Path = msgspec.field(default_factory=default_data_folder)
    timezone: str | None = None
    kafka: KafkaSettings | None = None
    clickhouse: ClickHouseSettings | None = None
    web: WebSettings | None = None
    metrics: MetricsSettings | None = None
    keep_days: Annotated[int, msgspec.Meta(ge=1)] | None = None
    sources: list[SourceSettings] = []
    feeds: FeedSettings = msgspec.field(default_factory=FeedSettings)
    watchdog: WatchdogSettings | None = None
    charges: ChargeSettings | None = None
    rates: list[Rate] = msgspec.field(name="rate", default_factory=list)
    benchmarks: list[Benchmark] = msgspec.field(name="benchmark", default_factory=list)
    projects: list[Project] = msgspec.field(name="project", default_factory=list)
    apel: ApelSettings | None = None

    def __post_init__(self) -> None:
        check_unique(self.rates, "rate")
        check_unique(self.benchmarks, "benchmark")
        if self.rates and self.charges is None:
            raise ValueError('a [[rate]] needs a [charges] table, with currency = "EUR" or another')
        if self.watchdog:
            self.watchdog.check_budgets({it.name for it in self.projects}, bool(self.rates))

    @property
    def zone(self) -> tzinfo | None:
        return zone_named(self.timezone) if self.timezone else None

    @property
    def embedded_ledger(self) -> Path:
        return self.data / "clickhouse"

    @property
    def sources_lock(self) -> Path:
        """Held by the one process that follows the sources and writes their positions."""
        return self.data / "sources-in-use.lock"

    @property
    def has_ledger(self) -> bool:
        """False on a host that only sends facts to Kafka."""
        return bool(self.clickhouse or not self.kafka or self.embedded_ledger.is_dir())


def load_config(path: Path | None, data: Path | None = None) -> Config:
    config = Config() if path is None else _read(path)
    if data is not None:
        config.data = data.absolute()
    return config


def _read(path: Path) -> Config:
    folder = path.absolute().parent

    def relative_path(kind: type, value: Any) -> Path:
        if kind is not Path or not isinstance(value, str):
            raise TypeError("Expected a path in quotes")
        return folder / Path(value).expanduser()

    place = ""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        source_tables = msgspec.convert(table.pop("source", []), list[dict[str, Any]])
        if "sources" in table:
            raise ValueError("unknown key `sources`: write one [[source]] table for each")
        check_rule_kinds(table.get("watchdog"))
        config = msgspec.convert(table, Config, dec_hook=relative_path)
        kinds = _source_kinds() if source_tables else {}
        for source in source_tables:
            place = f"source {source.get('name', len(config.sources) + 1)!r}: "
            if (kind := str(source.get("kind"))) not in kinds:
                raise ValueError(f"`kind` must be one of {', '.join(kinds)}")
            settings = msgspec.convert(source, kinds[kind], dec_hook=relative_path)
            if not settings.name or any(settings.name == other.name for other in config.sources):
                raise ValueError("each source needs a name of its own")
            config.sources.append(settings)
        place = ""
        if config.timezone:
            zone_named(config.timezone)
    except OSError as error:
        raise UsageError(f"cannot read the config {path}: {error.strerror}") from None
    except (ValueError, msgspec.ValidationError, UsageError) as error:
        message = str(error).replace("Object contains unknown field", "unknown key")
        raise UsageError(f"{path}: {place}{message.replace('`$.', '`')}") from None
    return config


def _source_kinds() -> dict[str, type[SourceSettings]]:
    types = [module.Settings for module in connector_modules("settings").values()]
    return {settings.__struct_config__.tag: settings for settings in types}
