import sys
import tempfile
import time
from pathlib import Path

import click

from tests.campaign.campaign import Campaign
from tests.campaign.sabotage import SAFEGUARDS


@click.command(context_settings={"show_default": True})
@click.option("--mode", type=click.Choice(["kafka", "embedded"]), default="kafka")
@click.option("--jobs", type=click.IntRange(1000), default=1_000_000)
@click.option("--faults", default=204)
@click.option("--seed", default=1)
@click.option("--only", multiple=True, help="A kind of fault, such as kill.")
@click.option("--without", type=click.Choice(list(SAFEGUARDS)), help="Remove a safeguard.")
@click.option("--patience", default=600.0, help="Seconds in which the ledger must move.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder, for logs and data.")
def main(keep, **options):
    """Run the fault campaign. Exits 1 if any job is missing, doubled or wrong."""
    campaign, started = Campaign(**options), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="jobledger-campaign-") as scratch:
        if keep:
            keep.mkdir(parents=True)
        verdict = campaign.run((keep or Path(scratch)).absolute())
    print(*verdict.examples, dict(campaign.struck), sep="\n")
    print(
        f"{campaign.struck.total()} faults, {verdict.jobs:,} jobs, {verdict.messages:,} feed"
        f" messages, {campaign.restarts} restarts by the watchdog,"
        f" {time.monotonic() - started:.0f} s:",
        ", ".join(f"{count} {kind}" for kind, count in verdict.counts.items()),
    )
    sys.exit(1 if verdict.counts.total() else 0)


main()
