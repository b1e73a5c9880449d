from typing import TYPE_CHECKING

import click

from jobledger.cli.common import log_to_stderr, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.option("--once", is_flag=True, help="Catch up, then exit.")
@with_config
def command(config: Config, once: bool) -> None:
    """Follow all configured sources, process their facts and serve the web page."""
    from jobledger import runtime

    if not (config.sources or config.kafka or config.web or config.watchdog):
        raise click.UsageError("there is nothing to run: give a --config with a [[source]]")
    log_to_stderr()
    runtime.run(config, reads=True, stores=True, once=once)
