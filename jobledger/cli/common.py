"""Options and output that the commands share."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from jobledger.config import Config
    from jobledger.store.ledger import Table

SYSTEM_CONFIG = Path("/etc/jobledger/jobledger.toml")

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json", "parquet"]),
    default="table",
)
data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="JOBLEDGER_DATA",
    metavar="DIR",
    help="The data folder, in place of the config's.",
)
config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    envvar="JOBLEDGER_CONFIG",
    metavar="FILE",
    help=f"The config file. Without this and --data: {SYSTEM_CONFIG}, if it exists.",
)


def with_config(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--data` and `--config`, and passes the resulting `Config` first."""

    @data_option
    @config_option
    @functools.wraps(command)
    def configured(data: Path | None, config_file: Path | None, **options: Any) -> None:
        from jobledger.config import load_config

        if data is None and config_file is None and SYSTEM_CONFIG.exists():
            config_file = SYSTEM_CONFIG
        config: Config = load_config(config_file, data)
        command(config, **options)

    return configured


def say(message: str) -> None:
    """To stderr. Messages quote input, so they are made harmless too."""
    from jobledger.tables import harmless

    click.echo("\n".join(map(harmless, message.split("\n"))), err=True)


def show(table: Table, output_format: str) -> None:
    from jobledger.tables import WRITERS

    WRITERS[output_format](table, sys.stdout)
    sys.stdout.flush()
    for note in table.notes:
        say(note)


def log_to_stderr() -> None:
    import logging

    from jobledger.tables import harmless

    class Harmless(logging.Formatter):
        def formatMessage(self, record: logging.LogRecord) -> str:
            return harmless(super().formatMessage(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Harmless("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("jobledger").setLevel(logging.INFO)


def split_list(text: str | None) -> tuple[str, ...]:
    return tuple(part.strip() for part in (text or "").split(",") if part.strip())
