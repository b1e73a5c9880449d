from pathlib import Path
from typing import TYPE_CHECKING

import click

from jobledger.cli.common import say, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_config
def command(config: Config, file: Path) -> None:
    """Write the ledger and the sources' positions to a new zip FILE, also while `run` runs."""
    import os
    from contextlib import suppress

    from jobledger.operations.backups import back_up
    from jobledger.session import Session

    if file.exists():
        raise click.UsageError(f"{file} exists: give a new name, so that a failure costs no backup")
    if not (config.clickhouse or config.embedded_ledger.is_dir()):
        raise click.UsageError(f"there is no ledger in {config.data}")
    # Opened before the session, in which root becomes the data folder's owner.
    with file.open("xb") as target:
        try:
            with Session(config) as session:
                manifest = back_up(session, target)
            target.flush()
            os.fsync(target.fileno())
        except BaseException:
            target.truncate(0)
            with suppress(PermissionError):
                file.unlink()
            raise
    say(f"Wrote {file}: the ledger as of {manifest.made_at}.")
