"""The command line. Each module in `commands` has one `command`, and imports its work lazily."""

import os
import sys
from importlib import import_module
from pathlib import Path

import click

from jobledger.schemas.errors import LedgerError


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = (Path(__file__).parent / "commands").glob("[a-z]*.py")
        return sorted(module.stem.replace("_", "-") for module in modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = import_module(f"jobledger.cli.commands.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jobledger")
def jobledger() -> None:
    """Live, exact job accounting for HTCondor, Slurm, Azure Batch and HPC Pack."""


def main() -> None:
    os.umask(0o077)  # the ledger tells who ran what
    # chDB imports NumPy, whose idle threads would spin at every start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        jobledger(prog_name="jobledger")
    except (LedgerError, OSError) as error:
        from jobledger.cli.common import say

        say(f"Error: {error}")
        sys.exit(error.exit_code if isinstance(error, LedgerError) else 1)
