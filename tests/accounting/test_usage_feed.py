import json
import random

import pytest

from jobledger.feeds import changes, usage
from jobledger.feeds.publishing import Pace, sole_publisher
from jobledger.feeds.usage import UsagePublisher
from jobledger.maintenance import forget
from jobledger.schemas import facts
from jobledger.schemas.times import now_ms
from tests.accounting.feeds import core_hours, latest, read
from tests.accounting.jobs import HOUR, T0, job, report, send
from tests.support.cli import wait_for


class Consumer:
    """Follows the feed while one publisher lives on, as under `run`."""

    def __init__(self, session):
        self.session, self.cursor, self.messages = session, None, []
        self.restart()

    def restart(self, minutes=60):
        self.publisher = UsagePublisher(self.session.ledger, minutes)

    def news(self):
        self.publisher.publish()
        messages, self.cursor = read(self.session, "usage", self.cursor)
        self.messages += messages
        return messages

    def hours(self):
        self.news()
        return {key[11:16] + key[24:]: it for key, it in core_hours(self.messages).items()}


@pytest.fixture
def consumer(session):
    with sole_publisher(session, "usage"):
        following = Consumer(session)
        assert following.news() == []
        yield following


def test_totals_are_split_by_interval_and_account(session, consumer):
    send(session, {"1": job(T0 + HOUR // 2, 1, cores=4, account="a"), "2": job(account="a")})
    send(session, {"1": job()}, source="other")
    assert consumer.hours() == {"00:00/a": 3, "01:00/a": 2, "00:00": 1}
    assert consumer.news() == []


def test_a_running_job_grows_with_coverage_and_shrinks_when_its_end_comes_late(session, consumer):
    send(session, {"1": job(hours=None, cores=2)}, covered=(T0, T0 + HOUR * 3 // 2))
    assert consumer.hours() == {"00:00": 2, "01:00": 1}
    send(session, covered=(T0, T0 + HOUR * 7 // 4))
    assert [it["core_seconds"] for it in consumer.news()] == [5400]
    send(session, covered=(T0, T0 + 4 * HOUR))
    assert consumer.hours() == {"00:00": 2, "01:00": 2, "02:00": 2, "03:00": 2}
    consumer.restart()
    send(session, {"1": job(hours=0.5, cores=2)})
    assert consumer.hours() == {"00:00": 1}


def test_late_facts_and_forgetting_restate_the_past(session, consumer):
    send(session, {"1": job(hours=2, account="a"), "2": job(T0 + 5 * HOUR, account="a")})
    consumer.news()
    send(session, {"1": [facts.described(T0, 1, account="b")]})
    assert consumer.hours() == {"00:00/b": 1, "01:00/b": 1, "05:00/a": 1}
    consumer.restart()
    consumer.news()
    forget(session, "hpc", T0, T0 + 1)
    assert consumer.hours() == {"05:00/a": 1}


def test_a_new_interval_length_replaces_the_old_totals(session, consumer):
    send(session, {"1": job(T0 + HOUR, 2)})
    consumer.news()
    consumer.restart(minutes=1440)
    assert consumer.hours() == {"00:00": 2}


def test_only_changed_intervals_are_computed_again(session, consumer, monkeypatch):
    monkeypatch.setattr(changes, "now_ms", lambda: now_ms() + HOUR)  # every row has settled
    send(session, {str(day): job(T0 + day * 24 * HOUR) for day in range(3)})
    consumer.news()
    consumer.restart()
    asked, compute = [], usage.usage
    monkeypatch.setattr(
        usage, "usage", lambda *given: asked.append(given[1].edges) or compute(*given)
    )
    consumer.news()
    assert asked == []
    send(session, {"new": job(T0 + 100 * HOUR, 0.5)})
    consumer.news()
    assert asked == [[T0 + 100 * HOUR, T0 + 101 * HOUR]]


def test_the_feed_equals_the_report_after_every_change(session, consumer, monkeypatch):
    monkeypatch.setattr(changes, "now_ms", lambda: now_ms() + HOUR)
    chance = random.Random(1)
    pending = []
    for number in range(6):
        start = T0 + chance.randrange(60 * HOUR)
        told = job(start, chance.uniform(0, 9), cores=3, cpu_hours=1, account=chance.choice("ab"))
        told += [facts.run(start, executing_at=start), facts.progress(start + 9000, start, 50, 9)]
        pending += [(str(number), fact) for fact in told]
    chance.shuffle(pending)
    for step in range(0, len(pending), 4):
        for job_id, fact in pending[step : step + 4]:
            send(session, {job_id: [fact]}, covered=(T0, T0 + step * 8_000_000))
        if chance.random() < 0.3:
            consumer.restart()
        consumer.news()
        published = {
            (it["started_at"][:13], it["account"]): (
                it["jobs"],
                it["core_seconds"],
                it["cpu_seconds"],
            )
            for it in latest(consumer.messages).values()
            if it["jobs"]
        }
        expected = {
            (row["period"][:13], row["account"]): pytest.approx(
                (row["jobs"], *(row[it] and row[it] * 3600 for it in ("core_hours", "cpu_hours"))),
                abs=0.001,
            )
            for row in report(session, "usage", period="hour").dicts()
        }
        assert published == expected


def test_no_round_is_done_while_nothing_that_matters_changes(session):
    pace, rounds = Pace(session), []

    def is_done_after(jobs, hours):
        send(session, jobs, covered=(T0, T0 + hours * HOUR))
        rounds.clear()
        pace.do(lambda: rounds.append(1))
        return bool(rounds)

    assert is_done_after({"1": job()}, 1)
    assert not is_done_after({}, 2)
    assert is_done_after({"2": job(hours=None)}, 2)
    assert is_done_after({}, 3)


def test_follow_prints_usage_as_it_arrives_without_run(session, cli):
    cli.configure("[feeds]\nevery_seconds = 0.1\n")
    send(session, {"1": job(account="a")})
    follower = cli.start("feed", "usage", "--follow")
    wait_for(lambda: follower.log.read_text().count("\n") == 1)
    send(session, {"2": job(account="a", cores=2)})
    wait_for(lambda: follower.log.read_text().count("\n") == 2)
    lines = [json.loads(line) for line in follower.log.read_text().splitlines()]
    assert [line["core_seconds"] for line in lines] == [3600, 10800]
