"""The modules that the build compiles behave as their source does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobledger import compiled
from jobledger.schemas.batch import Batch
from tests.support.any_fact import any_fact
from tests.support.cli import DATA, environment

ROOT = Path(__file__).parents[2]
SAMPLES = [
    *DATA.glob("htcondor*/**/EventLog"),
    *DATA.glob("htcondor/*/history.gz"),
    *DATA.glob("slurm/*/sacct_D*.txt.gz"),
    *DATA.glob("slurm/*/sacct.json.gz"),
    *DATA.glob("slurm/*/jobcomp_*"),
]

pytestmark = pytest.mark.skipif(
    not (compiled.is_in_use() or os.environ.get("CI")), reason="run scripts/setup dev to compile"
)


def python(*arguments, folder=ROOT, stdin=b"", env=None):
    command = [sys.executable, *arguments]
    done = subprocess.run(
        command, cwd=folder, input=stdin, env=environment(env), check=True, stdout=subprocess.PIPE
    )
    return done.stdout.decode().splitlines()


def test_they_give_the_same_rows_to_the_byte():
    batch = Batch("random", "scheduler")

    @settings(max_examples=500)
    @given(st.lists(any_fact, min_size=1, max_size=25))
    def add_job(said):
        batch.facts[str(len(batch.facts))] = said

    add_job()
    command = ["-m", "tests.support.derived_rows", *SAMPLES]
    stdin = msgspec.json.encode(batch)
    is_compiled, *rows = python(*command, stdin=stdin)
    is_still_compiled, *of_source = python(*command, stdin=stdin, env={"JOBLEDGER_UNCOMPILED": "1"})

    assert (is_compiled, is_still_compiled) == ("True", "False")
    assert len(rows) > len(batch.facts) > 0
    assert rows == of_source


def test_an_edit_in_a_checkout_takes_effect_without_a_build(tmp_path):
    shutil.copytree(ROOT / "jobledger", tmp_path / "jobledger")
    ask = "from jobledger.streams import factset; print(factset.__file__)"
    (before,) = python("-c", ask, folder=tmp_path)
    source = tmp_path / "jobledger/streams/factset.py"
    source.write_text(source.read_text() + "print('edited')\n")

    assert Path(before).parent == source.parent
    assert before.endswith(".so")
    assert python("-c", ask, folder=tmp_path) == ["edited", str(source)]


def test_doctor_says_when_they_are_not_in_use(cli):
    assert "not compiled" not in cli("doctor").stdout
    assert "not compiled" in cli("doctor", env={"JOBLEDGER_UNCOMPILED": "1"}).stdout
