from typing import TYPE_CHECKING

import click

from jobledger.cli.common import format_option, show, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.argument("action", type=click.Choice(["close", "show", "corrections", "list"]))
@click.argument("month", required=False)
@click.option("--by", metavar="A,B", help="For close and show: columns, such as project,user.")
@format_option
@with_config
def command(
    config: Config, action: str, month: str | None, by: str | None, output_format: str
) -> None:
    """Close a month's bill, show it as it was closed, or list what has changed since."""
    from jobledger.charging import statements
    from jobledger.reports.question import keeping_sources_apart, parse_question
    from jobledger.schemas.errors import LedgerError
    from jobledger.session import Session

    if action != "list" and month is None:
        raise click.UsageError(f"name the month, as in `statement {action} 2027-01`")
    if by is not None and action not in ("close", "show"):
        raise click.UsageError("--by is for close and show")
    with Session(config) as session:
        ledger = session.ledger
        question = keeping_sources_apart(ledger, parse_question(config, by=by))
        groups = question.groups(("account",), statements.COLUMNS)
        if action == "list" or month is None:
            table = statements.listing(ledger)
        elif action == "close":
            if not session.settle():
                raise LedgerError("Kafka holds facts that are not stored yet: start a worker first")
            table = statements.show(ledger, statements.close(ledger, config, month), groups)
        elif action == "show":
            table = statements.show(ledger, statements.statement_of(ledger, month), groups)
        else:
            table = statements.corrections(ledger, config, statements.statement_of(ledger, month))
        show(table, output_format)
