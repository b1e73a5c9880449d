"""The embedded engine does not notice a write that fails. Nothing stored may be lost by that."""

import subprocess
import sys
from contextlib import closing

import pytest

from jobledger.store import part_files
from jobledger.store.engine import Embedded

# In a process of its own, as the limit holds for all of its files.
SCRIPT = """
import resource, sys
from pathlib import Path
from jobledger.schemas.errors import UnavailableError
from jobledger.store.engine import ClickHouse, Embedded

folder, statement, limit = sys.argv[1:]
engine = Embedded(Path(folder))
engine.execute("CREATE TABLE t (n UInt64, s String) ENGINE = MergeTree ORDER BY n")
for _ in range(3):
    engine.execute("INSERT INTO t SELECT number, randomString(100) FROM numbers(1000)")

def total():
    return engine.query("SELECT sum(length(reverse(s))) FROM t", fmt="TSV").decode().strip()

resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), -1))
try:
    if statement == "merge":  # as in the background, where no caller waits for it
        ClickHouse.execute(engine, "OPTIMIZE TABLE t FINAL")
    else:
        engine.execute(statement)
    print("done")
except UnavailableError:
    print("refused")
print(total())
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
engine.insert("t", b'[1, "x"]')
engine.execute("SYSTEM START MERGES t")
engine.execute("OPTIMIZE TABLE t FINAL")
print(total())
engine.close()
"""
INSERT = "INSERT INTO t SELECT number, randomString(100) FROM numbers(2000)"


@pytest.mark.parametrize(
    ("statement", "limit"),
    [
        ("merge", 0),
        ("merge", 100_000),
        (INSERT, 100_000),
        ("ALTER TABLE t DELETE WHERE n = 1000000 SETTINGS mutations_sync = 2", 0),
    ],
    ids=["empty merge", "short merge", "short insert", "deletion"],
)
def test_the_table_is_as_before_and_takes_more(tmp_path, statement, limit):
    command = [sys.executable, "-c", SCRIPT, tmp_path / "store", statement, str(limit)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    answer, during, after = done.stdout.split()
    assert statement == "merge" or answer == "refused"
    assert (during, after) == ("300000", "300001")


@pytest.fixture
def part(tmp_path):
    with closing(Embedded(tmp_path)) as engine:
        engine.execute("CREATE TABLE t (n UInt64, s Array(String)) ENGINE = MergeTree ORDER BY n")
        engine.insert("t", b'[1, ["x"]]')
    (part,) = tmp_path.glob("store/*/*/all_1_1_0")
    return part


@pytest.mark.parametrize("name", ["checksums.txt", "columns.txt", "columns_substreams.txt"])
def test_a_description_that_is_cut_anywhere_past_its_header_is_noticed(part, name):
    whole = (part / name).read_bytes()
    assert part_files.is_described_whole(part)
    for length in [0, *range(50, len(whole))]:
        (part / name).write_bytes(whole[:length])
        assert not part_files.is_described_whole(part), length


def test_a_part_that_the_engine_accepts_at_its_start_is_never_deleted(part, tmp_path):
    (part / "default_compression_codec.txt").write_bytes(b"")
    with closing(Embedded(tmp_path)) as engine:
        engine.insert("t", b'[2, ["y"]]')
        assert engine.query("SELECT sum(n) FROM t", fmt="TSV") == b"3\n"
