from typing import TYPE_CHECKING

import click

from jobledger.cli.common import log_to_stderr, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.option("--once", is_flag=True, help="Catch up, then exit.")
@with_config
def command(config: Config, once: bool) -> None:
    """Process facts from Kafka into the ledger, and serve the web page."""
    from jobledger import runtime

    if not config.kafka:
        raise click.UsageError("give a --config with a [kafka] section")
    log_to_stderr()
    runtime.run(config, reads=False, stores=True, once=once)
