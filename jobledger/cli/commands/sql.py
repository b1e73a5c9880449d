import sys
from typing import TYPE_CHECKING

import click

from jobledger.cli.common import format_option, show, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.argument("query")
@format_option
@with_config
def command(config: Config, query: str, output_format: str) -> None:
    """Run a read-only query on the views: jobs, runs, spans, jobsets, rejects, gaps."""
    from jobledger.session import Session

    query = query.strip().rstrip(";")
    with Session(config) as session:
        if output_format == "parquet":  # ClickHouse's own writer keeps the column types
            from jobledger.exports.parquet import binary_output

            binary_output(sys.stdout).write(session.ledger.engine.query(query, fmt="Parquet"))
        else:
            show(session.ledger.table(query), output_format)
