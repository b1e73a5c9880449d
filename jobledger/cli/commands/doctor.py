from typing import TYPE_CHECKING

import click

from jobledger.cli.common import with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@with_config
def command(config: Config) -> None:
    """Check every connection and scheduler setting, and print what to change."""
    from jobledger.operations.doctor import examine
    from jobledger.schemas.errors import LedgerError
    from jobledger.session import Session
    from jobledger.tables import harmless

    failures = 0
    with Session(config) as session:
        for subject, finding in examine(session):
            click.echo(harmless(f"{finding.level:8}{subject}: {finding.text}"))
            for line in finding.remedy.splitlines():
                click.echo(f"{'':10}{harmless(line)}")
            failures += finding.level == "failed"
    if failures:
        raise LedgerError(f"{failures} of the checks failed")
