from typing import TYPE_CHECKING

import click

from jobledger.cli.common import log_to_stderr, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.option("--once", is_flag=True, help="Catch up, then exit.")
@with_config
def command(config: Config, once: bool) -> None:
    """Follow all configured sources, and send their facts to Kafka."""
    from jobledger import runtime

    if not (config.kafka and config.sources):
        raise click.UsageError("give a --config with a [kafka] section and a [[source]]")
    log_to_stderr()
    runtime.run(config, reads=True, stores=False, once=once)
