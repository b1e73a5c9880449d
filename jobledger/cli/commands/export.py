from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jobledger.cli.common import format_option, show, split_list, with_config

if TYPE_CHECKING:
    from jobledger.config import Config
    from jobledger.reports.question import Question


@click.group()
def command() -> None:
    """Write whole months for another accounting system."""


def month_options(export: Callable[..., None]) -> Callable[..., None]:
    export = click.option("--to", "end", metavar="TIME", help="Exclusive.")(export)
    export = click.option("--from", "start", metavar="TIME", help="Default: all months.")(export)
    return click.option("--month", metavar="YYYY-MM", help="One month.")(export)


def _question(config: Config, zone: str, month: str | None, **asked: Any) -> Question:
    from dataclasses import replace

    from jobledger.charging.months import Month
    from jobledger.reports.question import parse_question

    question = parse_question(config, timezone=zone, **asked)
    if month is None:
        return question
    if asked["start"] or asked["end"]:
        raise click.UsageError("give --month, or --from and --to, not both")
    _, start, end = Month.named(month, question.zone)
    return replace(question, start=start, end=end)


@command.command()
@month_options
@click.option("--messages", metavar="A,B", help="Of jobs, summaries, normalised and sync.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="SSM's outgoing folder, in place of the config's.",
)
@format_option
@with_config
def apel(
    config: Config, messages: str | None, out: Path | None, output_format: str, **asked: Any
) -> None:
    """Queue APEL messages for SSM, and print what was sent."""
    from jobledger.exports.apel import export
    from jobledger.session import Session

    question = _question(config, "UTC", **asked)
    with Session(config) as session:
        show(export(session.ledger, question, split_list(messages), out), output_format)


@command.command()
@month_options
@click.option("--by", metavar="A,B", help="More columns to split rows by, such as user.")
@click.option(
    "--format", "output_format", type=click.Choice(["csv", "json", "parquet"]), default="csv"
)
@with_config
def focus(config: Config, output_format: str, **asked: Any) -> None:
    """Print FOCUS 1.2 cost rows."""
    from jobledger.exports.focus import export
    from jobledger.session import Session

    question = _question(config, config.timezone or "UTC", **asked)
    with Session(config) as session:
        show(export(session.ledger, question), output_format)
