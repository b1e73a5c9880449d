from typing import TYPE_CHECKING

import click

from jobledger.cli.common import log_to_stderr, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command()
@click.option("--listen", metavar="HOST:PORT", help="Default: the config's, or 127.0.0.1:8080.")
@with_config
def command(config: Config, listen: str | None) -> None:
    """Serve the web page and its API, without following any source."""
    import signal
    import threading

    from msgspec.structs import asdict

    from jobledger.config.web import WebSettings
    from jobledger.session import Session
    from jobledger.web.server import listening

    keys = asdict(config.web or WebSettings())
    keys["listen"] = listen or keys["listen"]
    try:
        settings = WebSettings(**keys)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--listen") from None
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    log_to_stderr()
    with Session(config) as session, listening(session, settings):
        stop.wait()
