from typing import TYPE_CHECKING, Any

import click

from jobledger.cli.common import format_option, show, with_config
from jobledger.reports import REPORTS

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.argument("name", type=click.Choice(REPORTS))
@click.option("--by", metavar="A,B", help="Columns to group by, such as account,user.")
@click.option("--period", type=click.Choice(["hour", "day", "week", "month"]))
@click.option("--from", "start", metavar="TIME", help="Such as 2027-01-01 or 2027-01-01T08:00.")
@click.option("--to", "end", metavar="TIME", help="Exclusive.")
@click.option("--at", metavar="TIME", help="One instant, for the queue report.")
@click.option(
    "--timezone", metavar="ZONE", help="Of periods and times. Default: the config's, or UTC."
)
@click.option("--source", metavar="NAME", help="Only this source.")
@click.option("--account", metavar="NAME", help="Only this account; - for jobs with none.")
@click.option("--user", metavar="NAME", help="Only this user.")
@click.option("--queue", metavar="NAME", help="Only this queue.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="At most this many rows.")
@format_option
@with_config
def command(config: Config, name: str, output_format: str, **asked: Any) -> None:
    """Print a report."""
    from jobledger.reports.question import answer, parse_question
    from jobledger.session import Session

    question = parse_question(config, **asked)
    with Session(config) as session:
        show(answer(name, session.ledger, question), output_format)
