from jobledger.config import load_config
from jobledger.feeds.reader import open_feed
from jobledger.schemas import facts
from jobledger.schemas.times import now_ms
from jobledger.session import Session
from tests.accounting.feeds import latest, read
from tests.accounting.jobs import HOUR, job, send

RULE = '[[watchdog.rule]]\nkind = "cpu-underuse"\n'


def test_topics_carry_the_same_records_as_the_embedded_feeds(cli, kafka, tmp_path):
    start = now_ms() - 9 * HOUR
    jobs = {str(n): job(start, 1 + n, cpu_hours=n, account="a", user="ann") for n in range(5)}
    late = {"4": [facts.described(start, 1, account="b")]}

    def follow(session, process):
        seen, cursors = {"jobs": [], "usage": [], "alerts": []}, {}
        for told in (jobs, late):
            send(session, told)
            process()
            for feed, messages in seen.items():
                new, cursors[feed] = read(session, feed, cursors.get(feed))
                messages += new
        with open_feed(session, "jobs", "now") as reader:
            assert reader.read() == []
        assert [len(seen["jobs"]), len(seen["alerts"])] == [6, 1]
        return {
            (feed, key): message | {"version": None, "raised_at": None}
            for feed, messages in seen.items()
            for key, message in latest(messages).items()
        }

    cli.configure(RULE)
    with Session(load_config(cli.config, tmp_path / "embedded")) as session:
        embedded = follow(session, lambda: None)
    cli.configure(kafka.section() + RULE)
    with Session(load_config(cli.config, cli.data)) as session:
        assert follow(session, lambda: cli("worker", "--once")) == embedded
