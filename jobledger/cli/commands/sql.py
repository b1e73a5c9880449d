from typing import TYPE_CHECKING

import click

from jobledger.cli.common import format_option, show, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.argument("query")
@format_option
@with_config
def command(config: "Config", query: str, output_format: str) -> None:
    """Run a read-only query on the views: jobs, runs, spans, jobsets, rejects, gaps."""
    from jobledger.session import Session

    with Session(config) as session:
        show(session.ledger.table(query.strip().rstrip(";")), output_format)
