from pathlib import Path
from typing import TYPE_CHECKING

import click

from jobledger.cli.common import say, split_list, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(path_type=Path)
)
@click.option(
    "--source", metavar="NAME", help="Default: the name that the input or the config gives."
)
@click.option("--timezone", metavar="ZONE", help="Of times that state none, such as Europe/Berlin.")
@click.option(
    "--year", type=click.IntRange(1970, 2200), help="Of the first event, if dates have none."
)
@click.option("--columns", metavar="A,B,C", help="Of a table that has no header.")
@with_config
def command(
    config: Config,
    paths: tuple[Path, ...],
    source: str | None,
    timezone: str | None,
    year: int | None,
    columns: str | None,
) -> None:
    """Read files, folders, .gz files or - (standard input) into the ledger."""
    from jobledger.connectors.base import ReadOptions
    from jobledger.ingest import ingest
    from jobledger.schemas.times import zone_named

    zone = zone_named(timezone) if timezone else None
    options = ReadOptions(zone, year, split_list(columns) or None, source_is_named=bool(source))
    summary = ingest(config, list(paths), source, options)
    say("\n".join(summary.lines()))
    if summary.failures:
        raise SystemExit(1)
