from pathlib import Path
from typing import TYPE_CHECKING

import click

from jobledger.cli.common import say, with_config

if TYPE_CHECKING:
    from jobledger.config import Config


@click.command("slurm-hook")
@click.option(
    "--spool",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where it puts its records. Default: the config's `spool`, or /var/spool/jobledger.",
)
@click.option(
    "--chain",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="SCRIPT",
    help="The site's own completion script, to run afterwards.",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write it there, executable, and not to standard output.",
)
@with_config
def command(config: Config, spool: Path | None, chain: Path | None, output: Path | None) -> None:
    """Write the script for Slurm's JobCompType=jobcomp/script."""
    from jobledger.connectors.slurm import hook
    from jobledger.schemas.errors import UsageError

    configured = {path for it in config.sources if (path := getattr(it, "spool", None))}
    if spool is None and len(configured) > 1:
        raise UsageError("the config has several spools: choose one with --spool")
    spool = (spool or next(iter(configured), hook.DEFAULT_SPOOL)).absolute()
    script = hook.script(spool, chain and chain.absolute())
    if output is None:
        click.echo(script, nl=False)
        return
    if chain and chain.resolve() == output.resolve():
        raise UsageError("--output is the script that --chain runs: give the hook another name")
    if output.exists() and hook.SIGNATURE.encode() not in output.read_bytes():
        raise UsageError(f"{output} is another script: give a new name, and --chain to keep it")
    # Slurm may be running the old one.
    draft = output.with_name(f".{output.name}.new")
    draft.write_text(script)
    draft.chmod(0o755)
    draft.replace(output)
    say(
        f"Let SlurmUser and jobledger write to {spool}, and put into slurm.conf:\n"
        f"JobCompType=jobcomp/script\nJobCompLoc={output.absolute()}"
    )
