import os
from pathlib import Path

import click

from jobledger.cli.common import SYSTEM_CONFIG, config_option, data_option, say


@click.command()
@data_option
@config_option
def command(data: Path | None, config_file: Path | None) -> None:
    """Write a config for the schedulers on this host.

    Without --config it goes to /etc/jobledger/jobledger.toml for root, else to ./jobledger.toml.
    """
    from tzlocal import get_localzone_name

    from jobledger.config import default_data_folder
    from jobledger.operations.first_config import config_text, detect_sources

    path = config_file or (SYSTEM_CONFIG if os.geteuid() == 0 else Path("jobledger.toml"))
    if path.exists():
        raise click.UsageError(f"{path} exists: move it away, or name another with --config")
    data = data or (Path("/var/lib/jobledger") if path == SYSTEM_CONFIG else default_data_folder())
    sources = detect_sources()
    text = config_text(data.absolute(), get_localzone_name(), sources)
    os.umask(0o022)  # it holds no secret, and the service's user must read it
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    for source in sources:
        say(f"Found {source['kind']}: {source['name']}")
    if not sources:
        say("Found no HTCondor or Slurm here: add a [[source]] as docs/configuration.md shows.")
    option = "" if path == SYSTEM_CONFIG else f" --config {path}"
    say(f"Wrote {path}. Next: jobledger doctor{option}")
