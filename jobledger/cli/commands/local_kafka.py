from typing import TYPE_CHECKING

import click

from jobledger.cli.common import say, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command("local-kafka")
@click.option("--port", type=click.IntRange(1, 65535), default=9092, show_default=True)
@with_config
def command(config: Config, port: int) -> None:
    """Run a one-node Apache Kafka on loopback, until Ctrl-C. Needs Java and Maven."""
    import signal
    from contextlib import suppress

    from jobledger.local_kafka import VERSION, LocalKafka
    from jobledger.schemas.errors import LedgerError

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    say(f"Starting Apache Kafka {VERSION}. The first start fetches it with Maven.")
    with suppress(KeyboardInterrupt), LocalKafka(config.data / "local-kafka", port) as kafka:
        say(f"Kafka is ready, and keeps its topics in {kafka.folder}. For your config:")
        click.echo(f'[kafka]\nbootstrap = "{kafka.bootstrap}"')
        assert kafka.process
        kafka.process.wait()
        raise LedgerError(f"Kafka has stopped: see {kafka.folder / 'kafka.log'}")
