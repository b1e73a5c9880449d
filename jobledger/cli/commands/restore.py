from typing import TYPE_CHECKING, BinaryIO

import click

from jobledger.cli.common import say, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.argument("file", type=click.File("rb"))
@with_config
def command(config: Config, file: BinaryIO) -> None:
    """Load a backup into an empty ledger, embedded or on a server."""
    from jobledger.operations.backups import restore
    from jobledger.schemas.errors import LedgerError
    from jobledger.session import Session
    from jobledger.store.sharing import try_lock

    with Session(config) as session:
        if try_lock(config.sources_lock) is None:
            raise LedgerError(
                f"stop the jobledger that is reading sources into {config.data} first"
            )
        manifest = restore(session, file)
        jobs = session.ledger.rows("SELECT count() FROM jobs")[0][0]
    say(f"Restored {jobs:,} jobs, as of {manifest.made_at}.")
