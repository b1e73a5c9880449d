import re
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from jobledger.local_kafka import free_port
from jobledger.metrics import REGISTRY
from jobledger.operations.gauges import LedgerGauges
from jobledger.schemas.batch import Coverage, Gap, Reject
from tests.operations.sample import HOUR, T0, batch, job
from tests.support.cli import DATA, wait_for


def get(url):
    try:
        with urlopen(url) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def test_the_gauges_show_the_ledger_and_the_alert_rules_use_only_real_metrics(session):
    session.send([batch({"1.0": job("ann", hours=None), "2.0": job("ann", hours=None)})])
    notices = {
        "coverage": [Coverage("log", T0, T0 + HOUR)],
        "gaps": [Gap("log", 1, 2, "rotated away")],
        "rejects": [Reject("f:1", "torn"), Reject("f:2", "torn"), Reject("f:1", "torn")],
    }
    session.send([batch({"2.0": job("ann")}, **notices)])
    gauges = LedgerGauges(session.ledger, ["ap1", "quiet"])
    gauges.refresh()
    assert {
        family.name: {sample.labels["source"]: sample.value for sample in family.samples}
        for family in gauges.collect()
    } == {
        "jobledger_source_covered_timestamp_seconds": {"ap1": 1_700_003_600},
        "jobledger_rejects": {"ap1": 2, "quiet": 0},
        "jobledger_gaps": {"ap1": 1, "quiet": 0},
        "jobledger_open_jobs": {"ap1": 1, "quiet": 0},
    }
    rules = (Path(__file__).parents[2] / "deploy/prometheus/alerts.yml").read_text()
    names = {family.name for family in (*gauges.collect(), *REGISTRY.collect())}
    assert set(re.findall(r"jobledger_\w+", rules)) <= names


def test_a_running_ledger_is_ready_only_while_it_can_read_its_sources(cli, tmp_path):
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "EventLog"
    cli.configure(
        f'[metrics]\nlisten = "{address}"\n'
        f'[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "{log}"\n'
    )
    running = cli.start("run")
    wait_for(lambda: "ap1 (event-log) is trying again" in get(f"http://{address}/readyz")[1])
    assert get(f"http://{address}/readyz")[0] == 503
    assert get(f"http://{address}/healthz") == (200, "ok\n")

    events = (DATA / "htcondor/text-utc-attrs/EventLog").read_text()
    log.write_text(events)

    def records_read():
        families = text_string_to_metric_families(get(f"http://{address}/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        return sum(it.value for it in samples if it.name == "jobledger_records_read_total")

    wait_for(lambda: records_read() == events.count("\n...\n"))
    assert get(f"http://{address}/readyz") == (200, "ok\n")
    running.terminate()
    assert running.wait() == 0
