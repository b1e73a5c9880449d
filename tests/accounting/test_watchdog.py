import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from jobledger.feeds.publishing import sole_publisher
from jobledger.schemas import facts
from jobledger.schemas.times import now_ms
from jobledger.services import watchdog as service
from jobledger.watchdog import raise_alerts
from tests.accounting.feeds import read
from tests.accounting.jobs import HOUR, T0, at, configure, job, send

NOW = T0 + 10 * HOUR


def rule(kind, *lines):
    return "\n".join(["[[watchdog.rule]]", f'kind = "{kind}"', *lines, ""])


def alerts(session, *names, now=NOW):
    raise_alerts(session.ledger, session.config, now)
    with sole_publisher(session, "alerts"):
        return [tuple(it[name] for name in names) for it in read(session, "alerts")[0]]


def test_each_rule_finds_its_job_and_no_other(session):
    kinds = "cpu-underuse cpu-overuse memory-underuse memory-overuse restarts long-wait"
    configure(session, "".join(map(rule, kinds.split())))
    long_ago = T0 - 20 * HOUR
    evictions = [
        facts.run(start, executing_at=start, ended_at=start + 1000, outcome="evicted")
        for start in range(T0, T0 + 5 * HOUR, HOUR)
    ]
    send(session, {
        "fine": job(cores=4, cpu_hours=3.5, memory_mb=1000, memory_used_mb=800),
        "unknown": job(cores=4, memory_mb=1000),
        "brief": job(hours=0.1, cpu_hours=0, memory_mb=1000, memory_used_mb=1),
        "old": job(T0 - 99 * HOUR, cpu_hours=0),
        "just sampled": [*job(hours=None), facts.progress(T0 + 5000, T0, 0, 0)],
        "held": [facts.submitted(long_ago), facts.waiting(long_ago, "held")],
        "idle": [*job(hours=None, cores=8), facts.progress(T0 + HOUR, T0, HOUR, 0)],
        "greedy": job(cpu_hours=4),
        "roomy": job(memory_mb=1000, memory_used_mb=100),
        "swollen": job(memory_mb=1000, memory_used_mb=1500),
        "looping": [facts.submitted(T0), *evictions],
        "stuck": [facts.submitted(long_ago)],
    }, covered=(long_ago, NOW))  # fmt: skip
    assert alerts(session, "kind", "job_id", "value") == [
        ("cpu-underuse", "idle", 0.125),
        ("cpu-overuse", "greedy", 4),
        ("memory-underuse", "roomy", 0.1),
        ("memory-overuse", "swollen", 1.5),
        ("restarts", "looping", 5),
        ("long-wait", "stuck", 30),
    ]


def test_an_alert_goes_out_once_per_job_even_if_its_id_is_reused(session):
    configure(session, rule("cpu-underuse", 'only = [{ user = "a*" }]'))
    running = [*job(hours=None, user="ann"), facts.progress(T0 + HOUR, T0, 0, 0)]
    send(session, {"1": running, "2": job(cpu_hours=0, user="bob")})
    assert alerts(session, "job_id", "user") == [("1", "ann")]
    send(session, {"1": [*job(hours=2, cpu_hours=0.1), facts.submitted(T0 + 1000, facts.LOGGED)]})
    assert len(alerts(session, "key")) == 1
    send(session, {"1": job(T0 + 5 * HOUR, cpu_hours=0, user="amy")})
    assert alerts(session, "job_id", "user") == [("1", "ann"), ("1", "amy")]


def test_a_budget_warns_at_each_mark_once_in_each_period(session):
    configure(session, rule("budget", "limit = 100"))
    send(session, {"1": job(cores=79, account="a"), "2": job(cores=500, account="b")})
    assert alerts(session, "account", "threshold") == [("b", 100)]
    send(session, {"3": job(hours=None, account="a")}, covered=(T0, T0 + HOUR))
    assert alerts(session, "account", "threshold")[1:] == [("a", 80)]
    send(session, {"4": job(at("2025-03-31T23:00"), 2, cores=90, account="a")})
    assert alerts(session, "account", "value", now=at("2025-04-01T02:00"))[2:] == [
        ("a", 170), ("a", 90),
    ]  # fmt: skip


def test_a_project_can_have_a_budget_in_money(session):
    budget = rule("budget", "limit = 50", 'measure = "cost"', 'project = "p"', 'period = "year"')
    configure(session, budget + """
        [charges]
        currency = "EUR"
        [[rate]]
        core_hour = 2
        [[project]]
        name = "p"
        members = [{ user = "ann" }]
    """)  # fmt: skip
    send(session, {"1": job(at("2025-01-05"), 21, user="ann"), "2": job(cores=99)})
    ((text,),) = alerts(session, "text")
    assert text == (
        "Project p has used 84% of its budget for the year from 2025-01-01: 42.00 of 50.00 (cost)."
    )


@pytest.fixture
def receiver():
    """Answers with its `statuses` in turn, then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_webhook_gets_each_alert_once_across_failures_and_restarts(
    session, receiver, tmp_path, caplog
):
    (tmp_path / "hook").write_text(f"http://127.0.0.1:{receiver.server_port}/s3cr3t\n")
    configure(session, '[watchdog]\nwebhook_file = "hook"\n' + rule("cpu-underuse"))
    start = now_ms() - 5 * HOUR
    ids = ["1", "2", "3", "<!channel>"]
    send(session, {it: job(start, 1 + n, cpu_hours=0) for n, it in enumerate(ids)})
    receiver.statuses += [200, 503, 200, 422]
    for _ in range(3):
        service.run(session, threading.Event(), True)
    assert [body["job_id"] for body in receiver.bodies] == ["1", "2", "2", "3", "<!channel>"]
    assert "<" not in receiver.bodies[-1]["text"]
    assert "status 503" in caplog.text
    assert "status 422" in caplog.text
    assert "s3cr3t" not in caplog.text
