"""The web page and its API, if the config has a `[web]` section."""

import threading

from jobledger.session import Session


def run(session: Session, stop: threading.Event, once: bool) -> None:
    if session.config.web is None or once:
        return
    from jobledger.web.server import listening  # aiohttp is slow to import

    with listening(session, session.config.web):
        stop.wait()
