"""python -m benchmarks [NAME...]"""

import tempfile
from importlib import import_module
from pathlib import Path

import click

from benchmarks.harness import Bench

NAMES = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[a-z]*.py")
    if "\ndef run(bench" in path.read_text()
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--seed", default=1)
@click.option("--scale", default=1.0, help="Of the full sizes.")
@click.option("--repeats", default=3)
def main(names: tuple[str, ...], seed: int, scale: float, repeats: int) -> None:
    """Run the benchmarks named, or all."""
    for name in names or NAMES:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="jobledger-bench-") as scratch:
            import_module(f"benchmarks.{name}").run(Bench(Path(scratch), seed, scale, repeats))


main()
