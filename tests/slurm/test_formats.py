"""Files as administrators have them, hostile names, and damage."""

import gzip
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.traffic.slurm import Attempt, filetxt_line
from jobledger.connectors.base import InputFile, ReadOptions
from jobledger.connectors.slurm import files, json_values
from jobledger.schemas.errors import LedgerError
from jobledger.streams.entries import changed_entries
from tests.slurm import captures
from tests.slurm.ledger import T0, derived, hook_line, jobs, read, reasons, written
from tests.support.loading import load, view

HEADER = ["JobID", "JobName", "User", "State", "Start", "End", "NCPUS"]
TIMES = ["2025-01-02T03:00:00", "2025-01-02T03:00:10"]
ROWS = [
    ["1", "first", "ann", "COMPLETED", *TIMES, "1"],
    ["1.batch", "batch", "", "COMPLETED", *TIMES, "1"],
    ["2", "second", "bob", "CANCELLED by 0", *TIMES, "2"],
    ["3_1", "third", "eve", "FAILED", *TIMES, "3"],
]
EXPECTED = {
    "1": ("first", "ann", "completed", 10_000),
    "2": ("second", "bob", "removed", 20_000),
    "3_1": ("third", "eve", "failed", 30_000),
}


def table(rows, delimiter="|", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def summary(batches):
    return {key: (it.name, it.user, it.state, it.core_time) for key, it in jobs(batches).items()}


def fixed(rows, widths=(12, 10, 9, 10, 19, 19, 10)):
    def cell(text, width):
        return text.rjust(width) if len(text) <= width else text[: width - 1] + "+"

    lines = [HEADER, ["-" * width for width in widths], *rows]
    return table([map(cell, line, widths, strict=False) for line in lines], " ", " \n")


CLEAN = table([HEADER, *ROWS])
FORMS = {
    "-P": CLEAN,
    "-p": table([HEADER, *ROWS], end="|\n"),
    **{f"delimiter {it!r}": table([HEADER, *ROWS], it) for it in (",", ";", "\t", ";|;", "\x1f")},
    "spaces around the delimiter": table([HEADER, *ROWS], " | "),
    "quoted": table([[f'"{it}"' for it in row] for row in (HEADER, *ROWS)], ","),
    "other order": table([row[::-1] for row in (HEADER, *ROWS)]),
    "steps first": table([HEADER, *ROWS[::-1]]),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": f"January\n\n{table([HEADER, [''] * 7, *ROWS, [], [''] * 7])}",
    "two files joined": CLEAN + CLEAN,
    "lower case": CLEAN.lower().replace("t03", "T03"),
    "other dates": CLEAN.replace("2025-01-02T", "02.01.2025 "),
    "named month": CLEAN.replace("2025-01-02T", "2 Jan 2025 "),
    "named month with dashes": CLEAN.replace("2025-01-02T", "02-JAN-2025 "),
    "no last line end": CLEAN[:-1],
    "fixed width": fixed(ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_table_gives_the_same_jobs(tmp_path, form):
    batches = written(tmp_path, FORMS[form])
    assert (summary(batches), reasons(batches)) == (EXPECTED, [])


@pytest.mark.parametrize(("restarts", "uses"), [("0", 2), ("0.0", 2), ("10", 1), ("1.0", 1)])
def test_restarts_tell_a_requeue_from_a_reuse_of_the_id(tmp_path, restarts, uses):
    later = [it.replace("2025-01", "2025-03") for it in ROWS[0]]
    rows = [[*row, row[4]] for row in (ROWS[0], later)]
    text = table([[*HEADER, "Submit", "Restarts"], [*rows[0], "0"], [*rows[1], restarts]])
    (batch,) = written(tmp_path, text)
    (entry,) = changed_entries(batch, {}, None)
    assert len(entry.jobs) == uses


@pytest.mark.parametrize("end", ["\n", "|\n"])
def test_columns_stand_in_for_a_header(tmp_path, end):
    batches = written(tmp_path, table(ROWS, end=end), columns=",".join(HEADER).lower() + "%20")
    assert summary(batches) == EXPECTED


@pytest.mark.parametrize("other", [b"month,hours\n2025-01,3\n", b'{"expected": []}\n', b"\n"])
def test_columns_do_not_make_every_file_in_a_folder_a_table(other):
    assert not files.recognises(other, ReadOptions(None, columns=tuple(HEADER)))


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (fixed([["1", "x", "bartholomew", "FAILED", *TIMES, "1"]]), None, "truncated.*user.*-P"),
        (table(ROWS), "JobID,Start,End", "no row .* has the 3 columns"),
        ("JobID|User|Elapsed\n1|ann|00:00:10\n", None, "fewer than two of the columns"),
        (CLEAN.replace("2025-01-02T", "01/02/2025 "), None, "01/02/2025.*SLURM_TIME_FORMAT"),
        ('{"jobs": [{"association": ' + "[" * 100_000, None, "nested too deeply"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_used_gets_a_message(tmp_path, text, columns, message):
    with pytest.raises(LedgerError, match=message):
        written(tmp_path, text, columns=columns)


def test_a_bad_record_stops_nothing(tmp_path):
    bad = [
        ["4", "x", "ann", "FAILED", "yesterday", TIMES[1], "1"],
        ["5", "x", "ann", "FAILED", *TIMES[::-1], "1"],
        ["6", "x", "ann", "FAILED", *TIMES, "1e99"],
        ["7", "x", "ann", "FAIL"],
        ["9.batch", "batch", "", "FAILED", *TIMES, "1"],
        ["slurm_load_jobs error"],
        ["8", "x" * 6_000_000, "ann", "FAILED", *TIMES, "1"],
    ]
    for row in bad:
        batches = written(tmp_path, table([HEADER, *ROWS[:2], row, *ROWS[2:]]))
        assert (summary(batches), len(reasons(batches))) == (EXPECTED, 1), row


def test_a_quoted_name_can_have_several_lines(tmp_path):
    text = table([[*row[2:], *row[:2]] for row in (HEADER, *ROWS)], ",")
    batches = written(tmp_path, text.replace("second", '"a,\n""b""\nc"'))
    assert summary(batches) == EXPECTED | {"2": ('a,\n"b"\nc', *EXPECTED["2"][1:])}


NAMES = [b"a|b|c", b"line1\nline2", b"caf\xe9\xff", b"k=v JobState=FAILED", b"|\n|", b'"q', b"x\n"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("place", [0, 1, 6], ids=["first", "second", "last"])
def test_a_name_in_sacct_changes_no_other_field(tmp_path, name, place):
    order = [0, 2, 3, 4, 5, 6]
    order.insert(place, 1)
    text = table([[row[at] for at in order] for row in (HEADER, *ROWS)])
    batches = written(tmp_path, text.encode().replace(b"second", name))
    assert {key: it[1:] for key, it in summary(batches).items()} == {
        key: it[1:] for key, it in EXPECTED.items()
    }
    assert summary(batches)["2"][0].rstrip() == name.decode(errors="replace").rstrip()
    assert not reasons(batches)


@pytest.mark.parametrize("name", ["x\n77|y", f"x|eve|FAILED|{'|'.join(TIMES)}|64\ny"])
def test_a_name_that_makes_a_row_undecidable_is_rejected(tmp_path, name):
    batches = written(tmp_path, CLEAN.replace("second", name))
    assert set(jobs(batches)) == {"1", "3_1"}
    assert ["imitates" in it for it in reasons(batches)] == [True]


def log_of(name):
    return "".join(
        filetxt_line(
            Attempt(str(at), at, "ann", "a", "p", it, 2, 0, 1, T0, T0, T0, T0 + 5, nodes="n1")
        )
        for at, it in enumerate(("before", name, "after"), 1)
    ).encode(errors="surrogateescape")


@pytest.mark.parametrize("name", NAMES)
def test_a_name_in_filetxt_changes_no_other_field(tmp_path, name):
    batches = written(tmp_path, log_of(name.decode(errors="surrogateescape")))
    assert summary(batches)["2"] == (name.decode(errors="replace"), "ann", "removed", 10_000)
    assert (len(jobs(batches)), reasons(batches)) == (3, [])


@pytest.mark.parametrize(
    "name",
    [
        "x JobState=FAILED Partition=p TimeLimit=1 StartTime=1700000000 EndTime=1700009999"
        " NodeList=n NodeCnt=1 ProcCnt=99 WorkDir=/",
        "x\nJobId=99 UserId=bob(1) GroupId=bob(1) Name=y",
        log_of("x").decode().split("\n")[1].partition("Name=")[2] + "\nrest",
    ],
    ids=["fields", "a beginning", "an end"],
)
def test_a_name_that_imitates_filetxt_is_rejected(tmp_path, name):
    batches = written(tmp_path, log_of(name))
    assert set(jobs(batches)) == {"1", "3"}
    assert reasons(batches)


def test_a_bad_json_line_stops_nothing(tmp_path):
    lines = hook_line(1, "FAILED", 0, 0, 5, JOBNAME="\udc80"), '{"JOBID": \n', "[1]\n", "{}\n"
    batches = written(tmp_path, "".join(lines) + hook_line(2, "FAILED", 0, 0, 5))
    assert (set(jobs(batches)), len(reasons(batches))) == ({"1", "2"}, 3)
    assert jobs(batches)["1"].name == "?"


def test_json_is_read_across_blocks_and_up_to_where_it_is_cut(tmp_path, monkeypatch):
    whole = jobs(read(captures.path("26.05-script", "sacct.json")))
    monkeypatch.setattr(json_values, "_BLOCK", 777)
    text = captures.text("26.05-script", "sacct.json")
    assert jobs(written(tmp_path, text)) == whole
    batches = written(tmp_path, text[: len(text) // 2])
    assert 20 < len(jobs(batches)) < len(whole)
    assert "cut off" in batches[-1].failures[0]


def test_clusters_in_one_file_stay_apart(tmp_path):
    rows = [[*HEADER, "Cluster"], [*ROWS[0], "a"], [*ROWS[0], "b"]]
    batches = written(tmp_path, table(rows))
    assert [(it.source, list(it.facts)) for it in batches] == [("a", ["1"]), ("b", ["1"])]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "input"


def one_json_job():
    job = json.loads(gzip.decompress(captures.path("26.05-script", "sacct.json").read_bytes()))
    return json.dumps({"jobs": [job["jobs"][0] | {"steps": []}]}).encode()


@pytest.mark.parametrize(
    "sample",
    [
        CLEAN.encode(),
        FORMS["quoted"].encode(),
        FORMS["fixed width"].encode(),
        "\n".join(captures.text("26.05-script", "sacct_D.txt").split("\n")[:4]).encode(),
        log_of("x"),
        hook_line(1, "FAILED", 0, 0, 5).encode(),
        one_json_job(),
    ],
    ids=["sacct", "csv", "fixed", "wide", "filetxt", "hook", "json"],
)
@given(
    edits=st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 12),
            st.binary(max_size=4) | st.text('|\n",.:-_[]{}9 ', max_size=24).map(str.encode),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_damage_gives_rejects_or_a_message_and_never_a_negative_figure(scratch, sample, edits):
    for where, length, new in edits:
        at = int(where * len(sample))
        sample = sample[:at] + new + sample[at + length :]
    scratch.write_bytes(sample)
    if files.recognises(sample, ReadOptions()):
        with suppress(LedgerError):
            batches = list(files.read([InputFile(scratch, "input")], ReadOptions()))
            for of_key, _, _ in derived(batches).values():
                assert all(job.wall >= 0 and 0 <= (job.cpu or 0) < 2**63 for job in of_key)


@pytest.mark.parametrize(("columns", "cells"), [("|NCPUS", "3600|2"), ("", "3600")])
def test_cputimeraw_is_the_charge_where_elapsed_is_missing(session, tmp_path, columns, cells):
    dump = tmp_path / "sacct.txt"
    dump.write_text(
        f"JobID|State|Start|End|CPUTimeRAW{columns}\n"
        f"1|COMPLETED|2025-01-31T22:00:00|2025-01-31T23:00:00|{cells}\n"
    )
    load(session, dump)

    assert view(session, "jobs")[0]["core_seconds"] == 3600
