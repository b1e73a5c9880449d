from typing import TYPE_CHECKING, Any

import click

from jobledger.cli.common import format_option, show, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.option("--source", metavar="NAME", help="Default: all.")
@click.option("--from", "start", metavar="TIME", help="Only jobs that ended from then on.")
@click.option("--to", "end", metavar="TIME", help="Exclusive.")
@click.option("--timezone", metavar="ZONE", help="Of these times. Default: the config's, or UTC.")
@click.option("--jobs", "by_job", is_flag=True, help="List every job that differs, with its cause.")
@format_option
@with_config
def command(
    config: Config, source: str | None, by_job: bool, output_format: str, **asked: Any
) -> None:
    """Show where the ledger and the scheduler's own figures differ, and why."""
    from jobledger.explain.reconcile import reconcile
    from jobledger.reports.question import parse_question
    from jobledger.session import Session

    question = parse_question(config, **asked)
    with Session(config) as session:
        show(reconcile(session.ledger, question, source, by_job=by_job), output_format)
