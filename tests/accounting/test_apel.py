import re
from collections import defaultdict

import pytest
from dirq.QueueSimple import QueueSimple

from jobledger.exports import apel
from jobledger.maintenance import forget
from jobledger.reports.question import parse_question
from jobledger.schemas import facts
from jobledger.schemas.errors import UsageError
from tests.accounting.jobs import HOUR, T0, at, configure, job, send

SITE = '[apel]\nsite = "DE-LAB"\nvo = "local"\noutgoing = "outgoing"\n'
SCORE = "[[benchmark]]\nscore = 12.5\n"
KINDS = {header: kind for kind, header in apel.HEADERS.items()}


def collect(folder):
    """Empties the queue as SSM does, and splits messages as APEL's loader does."""
    found, queue = defaultdict(list), QueueSimple(str(folder))
    for name in queue:
        assert re.fullmatch("[0-9a-f]{8}/[0-9a-f]{14}", name)
        assert queue.lock(name)
        header, body = queue.get(name).decode("ascii").split("\n", 1)
        queue.remove(name)
        *records, rest = body.split("%%")
        assert rest == "\n"
        assert len(records) <= 1000
        found[header] += [
            dict(line.split(": ", 1) for line in record.strip().splitlines()) for record in records
        ]
    return found


def export(session, kinds, **asked):
    table = apel.export(session.ledger, parse_question(session.config, **asked), kinds.split())
    found = collect(session.config.apel.outgoing)
    return table, {KINDS[header]: records for header, records in found.items()}


def test_the_four_messages(session, cli, tmp_path):
    cli.configure(SITE + 'submit_hosts = { hpc = "ce.example.org" }\n' + SCORE + """
        [[project]]
        name = "ATLAS group"
        vo = "atlas"
        members = [{ user = "ann" }]
    """)  # fmt: skip
    used = {"cpu_hours": 12, "memory_used_mb": 100}
    send(session, {
        "7": job(at("2025-02-28T23:00"), 2, cores=8, user="ann", queue="long", **used),
        "8": job(cores=8, user="ann"),
        "running": job(hours=None),
        "never ran": [facts.submitted(T0), facts.finished(T0 + HOUR, "removed")],
    })  # fmt: skip
    result = cli("export", "apel", "--messages", "jobs,summaries,normalised,sync")
    assert "1 jobs of unknown CPU time were sent with CpuDuration 0" in result.stderr
    found = collect(tmp_path / "outgoing")
    first, second = found.pop("APEL-individual-job-message: v0.4")
    assert first == {
        "Site": "DE-LAB", "SubmitHost": "ce.example.org", "MachineName": "hpc", "Queue": "long",
        "LocalJobId": "7@hpc", "LocalUserId": "ann", "VO": "atlas", "WallDuration": "7200",
        "CpuDuration": "43200", "Processors": "8", "StartTime": "1740783600",
        "EndTime": "1740790800", "InfrastructureDescription": "jobledger",
        "InfrastructureType": "grid", "MemoryReal": "102400", "ServiceLevel": "{HEPscore23: 12.5}",
    }  # fmt: skip
    assert second["CpuDuration"] == "0"
    sync = {
        "Site": "DE-LAB", "Month": "3", "Year": "2025", "SubmitHost": "ce.example.org",
        "NumberOfJobs": "2",
    }  # fmt: skip
    summary = sync | {
        "VO": "atlas", "NodeCount": "0", "Processors": "8", "EarliestEndTime": "1740790800",
        "LatestEndTime": "1741568400", "WallDuration": "10800", "CpuDuration": "43200",
    }  # fmt: skip
    assert found == {
        "APEL-sync-message: v0.1": [sync],
        "APEL-summary-job-message: v0.4": [
            summary | {"InfrastructureType": "grid", "ServiceLevel": "{HEPscore23: 12.5}"}
        ],
        "APEL-normalised-summary-message: v0.4": [
            summary | {
                "Infrastructure": "grid",
                "NormalisedWallDuration": "{HEPscore23: 135000}",
                "NormalisedCpuDuration": "{HEPscore23: 540000}",
            }
        ],
    }  # fmt: skip


def test_a_month_is_always_sent_whole_and_again_after_late_data(session):
    configure(session, SITE + SCORE)
    send(session, {"1": job(at("2025-03-01")), "2": job(at("2025-03-31T23:00"))})
    for late, jobs in (({}, "1"), ({"3": job(at("2025-03-02"))}, "2")):
        send(session, late)
        _, found = export(session, "summaries", start="2025-03-20", end="2025-03-21")
        assert [(it["Month"], it["NumberOfJobs"]) for it in found["summaries"]] == [("3", jobs)]


def test_a_summary_that_no_longer_exists_is_replaced_by_zeros(session):
    configure(session, SITE + SCORE)
    send(session, {"1": job(cores=8)})
    export(session, "normalised sync")
    forget(session, "hpc", T0, T0 + HOUR)
    _, found = export(session, "normalised sync")
    assert [it["NumberOfJobs"] for it in found["sync"]] == ["0"]
    (zeros,) = found["normalised"]
    assert (zeros["Processors"], zeros["NormalisedWallDuration"]) == ("8", "{HEPscore23: 0}")


def test_queues_with_different_scores_share_one_normalised_summary(session):
    configure(session, SITE + """
        [[benchmark]]
        name = "HEPSPEC"
        score = 10
        [[benchmark]]
        queue = "old"
        name = "si2k"
        score = 1000
    """)  # fmt: skip
    send(session, {"1": job(), "2": job(queue="old")})
    _, found = export(session, "summaries normalised")
    assert [it["ServiceLevel"] for it in found["summaries"]] == [
        "{HEPSPEC: 10.0}",
        "{si2k: 1000.0}",
    ]
    assert [(it["NumberOfJobs"], it["NormalisedWallDuration"]) for it in found["normalised"]] == [
        ("2", "{HEPSPEC: 50400}")
    ]


def test_many_jobs_fill_several_messages_and_a_huge_one_travels_alone(session):
    configure(session, SITE)
    send(session, {str(n): job() for n in range(1500)} | {"huge": job(cpu_hours=10**6)})
    table, found = export(session, "jobs")
    assert len({it["LocalJobId"] for it in found["jobs"]}) == 1501
    assert table.dicts()[0]["messages"] == 3
    assert "1,501 jobs were sent with a benchmark score of 0" in " ".join(table.notes)


def test_names_cannot_add_a_line_or_a_record(session):
    configure(session, SITE)
    name = "=x\nSite: OTHER\n%%\x1b[2J\u2028é"
    send(session, {"j" * 300: job(user=name, queue=name * 9), "j" * 301: job()})
    _, found = export(session, "jobs")
    first, second = found["jobs"]
    assert first["Site"] == "DE-LAB"
    assert first["LocalUserId"] == "=x%0ASite: OTHER%0A%25%25%1B[2J%E2%80%A8%C3%A9"
    assert (len(first["Queue"]), len(first["LocalJobId"])) == (100, 255)
    assert first["LocalJobId"] != second["LocalJobId"]


def test_messages_get_the_permissions_of_the_queue_folder(session):
    folder = configure(session, SITE).apel.outgoing
    folder.mkdir()
    folder.chmod(0o770)
    send(session, {"1": job()})
    apel.export(session.ledger, parse_question(session.config))
    assert {path.stat().st_mode & 0o777 for path in folder.rglob("*")} == {0o770, 0o660}


def test_what_is_missing_is_named(session):
    send(session, {"1": job()})
    for config, kinds, message in [
        ("", [], r"\[apel\]"),
        ('[apel]\nsite = "S"', [], "--out DIR"),
        (SITE, ["normalised"], r"add a \[\[benchmark\]\]"),
        (SITE, ["summary"], "--messages takes jobs, summaries"),
    ]:
        with pytest.raises(UsageError, match=message):
            apel.export(session.ledger, parse_question(configure(session, config)), kinds)
