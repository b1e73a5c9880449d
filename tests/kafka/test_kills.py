import signal

from benchmarks.traffic.htcondor import TOTALS_QUERY, Pool, write_log
from jobledger.config import load_config
from jobledger.session import Session
from tests.support.cli import wait_for
from tests.support.workers import batch, completed, completed_on_feed, expected


def test_sigkill_of_a_worker_and_a_connector_in_mid_stream(cli, kafka, tmp_path):
    """The two workers share an embedded store, and the one that has it open is killed."""
    log, pool = tmp_path / "EventLog", Pool(seed=5)
    write_log(log, pool, jobs=6000)
    text = log.read_bytes()
    source = f'[[source]]\nname = "ap"\nkind = "htcondor"\nevent_log = "{log}"\ntimezone = "UTC"\n'
    cli.configure(kafka.section() + source)
    log.write_bytes(text[: len(text) // 3])
    with Session(load_config(cli.config, tmp_path / "observer")) as observer:
        sink = observer.kafka
        first = cli.start("worker")
        wait_for(sink.workers)
        cli.start("worker")
        wait_for(lambda: len(sink.workers()) == 2)
        connector = cli.start("connect")
        wait_for(lambda: any(sink.extents("jobs")), interval=0.01)
        with log.open("ab") as file:
            file.write(text[len(text) // 3 :])
        sent = sink.extents("facts")
        wait_for(lambda: sink.extents("facts") != sent, interval=0.005)
        first.kill()
        connector.kill()
        assert (first.wait(), connector.wait()) == (-signal.SIGKILL, -signal.SIGKILL)
        cli("connect", "--once")
        wait_for(sink.settle)
        assert cli.sql(TOTALS_QUERY) == [pool.totals()]
        truth = {job_id: job.wall * job.cores for job_id, job in pool.truth.items()}
        assert completed_on_feed(observer) == truth


def test_sigterm_stores_commits_and_leaves_the_group(cli, site, kafka, clickhouse):
    cli.configure(kafka.section() + clickhouse.section())
    site.send([batch(range(500))])
    worker = cli.start("worker")
    wait_for(lambda: any(site.kafka.extents("jobs")), interval=0.01)  # in the middle of a cycle
    worker.terminate()
    assert worker.wait() == 0
    published = completed_on_feed(site)
    assert completed(site) == published == expected(map(int, published))
    unstored, workers = site.kafka.backlog()
    assert (unstored == 0, workers) == (len(published) == 500, 0)


def test_a_stuck_worker_starts_itself_again(cli, site, kafka, clickhouse, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "if os.environ.pop('BREAK_FAUST', None):\n"
        "    from jobledger.streams.kafka.app import FaustApp\n"
        "    FaustApp._start = lambda self: 1 / 0\n"
    )
    cli.configure(kafka.section() + clickhouse.section())
    site.send([batch(range(10))])
    worker = cli.start("worker", env={"BREAK_FAUST": "1", "PYTHONPATH": str(tmp_path)})
    wait_for(site.settle)
    assert completed(site) == expected(range(10))
    assert worker.poll() is None
    assert worker.log.read_text().count("starting again") == 1
