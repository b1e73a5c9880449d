from typing import TYPE_CHECKING

import click

from jobledger.cli.common import say, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.argument("user")
@click.option(
    "--as", "pseudonym", default="erased", show_default=True, help="What to show instead."
)
@click.option(
    "--source", default="", help="Only on this source, if the login is another's elsewhere."
)
@click.confirmation_option(prompt="This cannot be undone. Erase the name?")
@with_config
def command(config: Config, user: str, pseudonym: str, source: str) -> None:
    """Remove a user's name, and the names of their jobs, for good. Their usage stays."""
    from jobledger.operations.erasing import erase
    from jobledger.session import Session

    with Session(config) as session:
        done = erase(session, user, pseudonym, source)
    say(f"{done.jobs:,} jobs now show {pseudonym}; {done.rejects:,} rejects were cleaned.")
    if done.later_jobs:
        say(f"{done.later_jobs:,} jobs were submitted later than this command, and keep the name.")
    if done.other_uses:
        say(f"{done.other_uses:,} jobs have the same word as their account, queue or name.")
    if not done.files_are_gone:
        say("ClickHouse still has the replaced files, and deletes them within about 15 minutes.")
    if config.kafka:
        say("Kafka keeps its older messages until they expire: see docs/security.md.")
    say("Earlier backups and exports, and the schedulers' own logs, are unchanged.")
