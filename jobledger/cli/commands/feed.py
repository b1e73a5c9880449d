import json
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from jobledger.cli.common import with_config
from jobledger.feeds import FEEDS

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.argument("feed", type=click.Choice(FEEDS), default="jobs")
@click.option("--cursor", help="Resume after the line that had this cursor; or `now`.")
@click.option("--follow", "-f", is_flag=True, help="At the end, wait for more.")
@click.option("--schema", is_flag=True, help="Print the feed's JSON Schema instead.")
@with_config
def command(config: Config, feed: str, cursor: str | None, follow: bool, schema: bool) -> None:
    """Print a feed as JSON lines, each with the cursor that resumes after it."""
    from jobledger.feeds.reader import open_feed
    from jobledger.schemas.feed import json_schema
    from jobledger.session import Session

    if schema:
        sys.stdout.write(json_schema(feed))
        return
    with (
        Session(config) as session,
        open_feed(session, feed, cursor or None) as reader,
        suppress(*[KeyboardInterrupt] if follow else []),
    ):
        while (records := reader.read(wait=1 if follow else 0)) or follow:
            # json escapes all that is not ASCII, which keeps names from steering a terminal.
            sys.stdout.writelines(
                json.dumps({**record.message, "cursor": record.cursor}) + "\n" for record in records
            )
            sys.stdout.flush()
