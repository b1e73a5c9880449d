"""Every query of the recipes page and the Grafana dashboard, on jobs small enough to add up."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from jobledger.schemas.batch import Batch, Coverage, Gap, Reject
from tests.slurm.ledger import written

ROOT = Path(__file__).parents[2]
MIDNIGHT = 1_799_107_200_000  # of 5 January 2027, in UTC
HOUR = 3_600_000
JOBS = """JobID|User|Account|Partition|State|Submit|Eligible|Start|End|Elapsed|NCPUS|TotalCPU
1|ann|physics|short|REQUEUED|@0|@0|@1|@2|01:00:00|2|01:00:00
1|ann|physics|short|COMPLETED|@2|@2|@3|@5|02:00:00|2|03:00:00
2_1|bob|biology|long|COMPLETED|@0|@1|@2|@4|02:00:00|1|02:00:00
2_2|bob|biology|long|RUNNING|@0|@1|@3|Unknown|03:00:00|1|00:00:00
"""


@pytest.fixture
def ledger(session, tmp_path):
    folder = tmp_path / "input"
    folder.mkdir()
    (batch,) = written(folder, re.sub(r"@(\d)", r"2027-01-05T0\1:00:00", JOBS))
    batch.source = "hpc"
    notices = Batch(
        "ap1",
        "htcondor",
        coverage=[Coverage("log", MIDNIGHT, MIDNIGHT + HOUR)],
        gaps=[Gap("log", 0, 1, "rotated")],
        rejects=[Reject("log:1", "torn"), Reject("log:2", "torn")],
    )
    session.send([batch, notices])
    return session.ledger


def test_each_recipe_answers_its_question(ledger):
    recipes = re.findall(r"(?s)```sql\n(.*?)```", (ROOT / "docs/recipes.md").read_text())
    assert [ledger.rows(recipe) for recipe in recipes] == [
        [["biology", 5, 0, 0], ["physics", 6, 2, 0]],
        [["hpc", "2_2", 10800, None]],
        [["hpc", "1", "ann", 2, 0.67], ["hpc", "2_1", "bob", 1, 1]],
        [["long", 9000, 5400], ["short", 3600, 3600]],
        [["long", "ineligible", 2], ["long", "queued", 3], ["short", "queued", 2]],
        [["long", 2, 0], ["short", 1, 1]],
        [["hpc", "2", 14400, 14400, 18000, 0, None, None]],
    ]


def test_each_panel_shows_the_range_from_half_past_one_to_four(ledger):
    dashboard = (ROOT / "deploy/grafana/dashboard.json").read_text()
    dashboard = dashboard.replace("${__from}", str(MIDNIGHT + 3 * HOUR // 2))
    dashboard = dashboard.replace("${__to}", str(MIDNIGHT + 4 * HOUR))
    cores, waiting, *tables = [
        ledger.rows(target["rawSql"])
        for panel in json.loads(dashboard)["panels"]
        for target in panel["targets"]
    ]

    def hours(series):
        """A chart has a hundred steps."""
        sums = Counter()
        for _, name, mean in series:
            sums[name] += mean * 2.5 / 100
        return dict(sums)

    assert hours(cores) == pytest.approx({"physics": 3, "biology": 3})
    assert hours(waiting) == pytest.approx({"short": 1, "long": 2})
    assert tables == [
        [["long", 2, 5400, 7200]],
        [["physics", 2, 0]],
        [["hpc", "2", 0, 1]],
        [["ap1", "2027-01-05T01:00:00.000Z", 1, 2]],
    ]
