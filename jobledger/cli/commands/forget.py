import sys
from typing import TYPE_CHECKING, Any

import click

from jobledger.cli.common import format_option, say, show, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.option("--source", metavar="NAME", required=True)
@click.option("--from", "start", metavar="TIME", help="Default: the beginning.")
@click.option("--to", "end", metavar="TIME", help="Exclusive. Default: the end.")
@click.option("--timezone", metavar="ZONE", help="Of these times. Default: the config's, or UTC.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--keep-positions", is_flag=True, help="Do not have `run` read the source again.")
@format_option
@with_config
def command(
    config: Config,
    source: str,
    yes: bool,
    keep_positions: bool,
    output_format: str,
    **asked: Any,
) -> None:
    """Remove a source's records in a time range, so that they can be read again.

    A job goes whole if anything was recorded of it in the range. What would go is shown first.
    """
    from jobledger.operations import forgetting
    from jobledger.reports.question import parse_question
    from jobledger.schemas.errors import LedgerError
    from jobledger.session import Session
    from jobledger.statefiles import position_files

    start, end = parse_question(config, **asked).bounds
    with Session(config) as session:
        if not session.settle():
            raise LedgerError("Kafka holds facts that are not stored yet: start a worker first")
        forgetting.schedulers_of(session.ledger, source)
        doomed = forgetting.preview(session.ledger, source, start, end)
        show(doomed.jobs, output_format)
        amount = f"{doomed.job_count:,} jobs, {doomed.gaps:,} gaps and {doomed.rejects:,} rejects"
        say(f"This removes {amount} of {source}.")
        if kept := doomed.undated_rejects_kept:
            say(f"{kept:,} rejects have no date and stay; --to 1971 removes just those.")
        rewinds = not keep_positions and bool(position_files(config.data, source))
        if rewinds:
            say("`run` will then read the source again, as far back as its records still go.")
        if not (yes or (sys.stdin.isatty() and click.confirm("Go on?", err=True))):
            raise LedgerError("nothing was removed: to go on without being asked, add --yes")
        forgetting.forget(session, source, start, end)
        is_stored = session.settle()
    say(f"Removed {amount}." if is_stored else "They will be removed once a worker runs.")
    if rewinds and not forgetting.rewind(config, source):
        say(
            "A running `run` or `connect` keeps its place in the source. To have it read again,"
            " stop that, repeat this command, and start it again."
        )
