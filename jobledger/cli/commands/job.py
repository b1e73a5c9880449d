from typing import TYPE_CHECKING

import click

from jobledger.cli.common import format_option, show, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.argument("job_id", metavar="ID")
@click.option("--source", metavar="NAME", help="Default: every source that has the id.")
@click.option("--timezone", metavar="ZONE", help="Of the times. Default: the config's, or UTC.")
@format_option
@with_config
def command(
    config: Config, job_id: str, source: str | None, timezone: str | None, output_format: str
) -> None:
    """Draw one job's timeline, and say what each attempt did and which figures are proven."""
    from jobledger.explain.drawing import drawn
    from jobledger.explain.story import stories
    from jobledger.reports.question import parse_question
    from jobledger.session import Session
    from jobledger.store.ledger import Table

    zone = parse_question(config, timezone=timezone).zone
    with Session(config) as session:
        found = stories(session.ledger, job_id, source, zone)
    if output_format == "table":
        click.echo("\n\n".join(drawn(story, zone) for story in found))
        return
    rows = [
        [*story.job.values(), story.runs, story.spans, " ".join(story.sentences)] for story in found
    ]
    show(Table([*found[0].job, "attempts", "spans", "explanation"], rows), output_format)
