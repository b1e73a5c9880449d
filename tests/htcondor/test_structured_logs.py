"""JSON and XML event logs of real pools."""

import json
import re
import shutil
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from jobledger.connectors.base import Context
from jobledger.connectors.htcondor.live import EventLogStream
from jobledger.connectors.htcondor.settings import Settings
from tests.htcondor.test_text_pools import expected_state, global_log, scenarios
from tests.support.condor_ads import POOLS, UNIVERSES, jobs_of, rejects_of, timelines
from tests.support.condor_events import EXECUTE, SUBMIT, TERMINATE, event
from tests.support.loading import batches_of

STRUCTURED = ["json", "json-rotn", "xml"]


@pytest.mark.parametrize("pool", STRUCTURED)
def test_each_job_agrees_with_what_was_observed(pool):
    # The header supplies the zone.
    batches = batches_of(*global_log(pool), usual_zone=ZoneInfo("Pacific/Auckland"))
    jobs = jobs_of(batches)

    assert {batch.source for batch in batches} == {"ap1.example.org"}
    assert not any(batch.gaps or batch.rejects for batch in batches)
    assert jobs.keys() == scenarios(pool)["jobs"].keys()
    for job_id, truth in scenarios(pool)["jobs"].items():
        job, slack = jobs[job_id], 2000 * truth["runs"]
        assert (job.state, job.runs) == (expected_state(truth), truth["runs"]), job_id
        assert job.cores == truth["request_cpus"]
        assert job.submitted_at == pytest.approx(truth["submitted_at"] * 1000, abs=30_000)
        executed = truth["seconds_executed"] * 1000
        assert job.executing - slack <= executed <= job.executing + job.unproven + slack, job_id
        assert job.suspended == pytest.approx(truth["seconds_suspended"] * 1000, abs=slack)
        if pool == "json":  # some of its 028 events have no attributes
            assert (job.user, job.account) == (truth["owner"], truth["accounting_group"])


@pytest.mark.parametrize("pool", STRUCTURED)
def test_user_logs_add_nothing_in_whichever_format(pool):
    zone = ZoneInfo(scenarios(pool)["timezone"])
    alone = batches_of(*global_log(pool), zone=zone)
    own = batches_of(*sorted((POOLS / pool / "userlogs").iterdir()), zone=zone)

    assert jobs_of(own).keys() == jobs_of(alone).keys()
    assert timelines(alone + own) == timelines(alone)


def test_json_gives_what_text_gives_for_routed_and_parallel_jobs(tmp_path):
    import htcondor2

    path = tmp_path / "events.jsonl"
    with path.open("w") as file:
        for read in htcondor2.JobEventLog(str(UNIVERSES / "EventLog")).events(stop_after=0):
            record = dict(read) | {"EventTime": f"2027{read['EventTime'][4:]}"}
            print(json.dumps(record, default=lambda ad: json.loads(ad.formatJson())), file=file)

    as_text, as_json = (jobs_of(batches_of(it, zone=UTC)) for it in (UNIVERSES / "EventLog", path))
    assert {k: it.core_time for k, it in as_json.items()} == {
        k: it.core_time for k, it in as_text.items()
    }


@pytest.mark.parametrize("pool", ["json", "xml"])
def test_a_torn_event_costs_only_itself(pool, tmp_path):
    whole = (POOLS / pool / "EventLog").read_text()
    cut = whole.index("JobImageSizeEvent")
    following = re.compile(r"(?m)^(\{|<c>)").search(whole, cut).start()
    (tmp_path / "log").write_text(whole[:cut] + whole[following:])

    torn, intact = batches_of(tmp_path / "log"), batches_of(POOLS / pool / "EventLog")

    assert len(rejects_of(torn)) == 1
    assert sum(it.records for it in torn) == sum(it.records for it in intact)
    assert jobs_of(torn) == jobs_of(intact)


def follow(path, position, batches):
    """With a new stream each time, as after a restart."""
    stream = EventLogStream(Settings(name="ap1", event_log=path), Context(True, UTC))
    for batch, position in stream.poll(position):  # noqa: B020
        batches.append(batch)
        position = json.loads(json.dumps(position))
    return position


def test_json_is_tailed_through_half_written_events_and_its_broken_rotation(tmp_path):
    files = sorted((POOLS / "json-rotn").glob("EventLog*"), reverse=True)
    live, position, batches = tmp_path / "EventLog", {}, []
    for number, file in enumerate(files):
        rotated = file.read_bytes()
        # As it was before rotation wiped the header's id and sequence.
        written = re.sub(
            rb"id= sequence=0 size=\d{4}", b"id=%03d sequence=1 size=0" % number, rotated
        )
        for size in (100, 700, 1500, 3000):
            live.write_bytes(written[:size])
            position = follow(live, position, batches)
        live.write_bytes(rotated)
        if file is not files[-1]:
            shutil.move(live, tmp_path / file.name)
    follow(live, position, batches)

    expected = batches_of(*files, usual_zone=UTC)
    assert not any(batch.gaps or batch.rejects for batch in batches)
    assert sum(it.records for it in batches) == sum(it.records for it in expected)
    assert timelines(batches) == timelines(expected)


@pytest.mark.parametrize("json_first", [True, False])
def test_the_format_can_change_within_a_file(tmp_path, json_first):
    text = "".join(
        event(number, 900, f"2027-01-02 15:00:0{number}Z", body)
        for number, body in ((0, SUBMIT), (1, EXECUTE), (5, TERMINATE))
    )
    parts = [(POOLS / "json-rotn/EventLog").read_text(), text]
    (tmp_path / "log").write_text("".join(parts if json_first else parts[::-1]))

    for batches in (batches_of(tmp_path / "log", zone=UTC), followed := []):
        follow(tmp_path / "log", {}, followed)
        assert rejects_of(batches) == []
        assert jobs_of(batches)["900.0"].wall == 4000
        assert len(jobs_of(batches)) > 1
