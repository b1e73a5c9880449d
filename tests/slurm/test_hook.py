"""The real script, with the environments that real controllers gave their hook."""

import os
import subprocess

from jobledger.connectors.slurm import hook
from jobledger.connectors.slurm.live import SpoolStream
from jobledger.connectors.slurm.settings import Settings
from tests.slurm import captures
from tests.slurm.ledger import T0, jobs, read, reasons

CALL = {
    "JOBID": "7", "JOBSTATE": "FAILED", "SUBMIT": str(T0), "START": str(T0), "END": str(T0 + 5),
    "PROCS": "2", "NODES": "n1", "CLUSTER": "alpha", "PATH": "/usr/bin:/bin",
}  # fmt: skip


def install(folder, chain=None):
    script = folder / "hook"
    script.write_text(hook.script(folder / "it's a spool", chain))
    return lambda env: subprocess.run(["/bin/sh", script], env=env, cwd=folder).returncode


def stream_of(folder, **settings):
    return SpoolStream(Settings(name="s", **settings), folder / "it's a spool")


def test_the_spool_gives_what_the_controller_said(tmp_path):
    call = install(tmp_path)
    for line in captures.json_lines("26.05-script", "jobcomp_script.jsonl"):
        assert call(line["env"]) == 0
    expected = jobs(read(captures.path("26.05-script", "jobcomp_script.jsonl")))
    spool = tmp_path / "it's a spool"
    for batches in (read(*spool.iterdir()), [it for it, _ in stream_of(tmp_path).poll({})]):
        assert {key: (it.state, it.core_time, it.wait) for key, it in jobs(batches).items()} == {
            key: (it.state, it.core_time, it.wait) for key, it in expected.items()
        }
    assert not list(spool.iterdir())


def test_a_name_stays_text_and_nothing_else_is_kept(tmp_path):
    name = b"$(touch x) `touch x` %s \\0 '\"\nJOBSTATE=COMPLETED|\xff"
    install(tmp_path)(CALL | {"JOBNAME": name, "WORK_DIR": "/secret"})
    (file,) = (tmp_path / "it's a spool").iterdir()
    job = jobs(read(file))["7"]
    assert (job.name, job.state) == (name.decode(errors="replace"), "failed")
    assert b"secret" not in file.read_bytes()
    assert not file.stat().st_mode & 0o007
    assert not (tmp_path / "x").exists()


def test_the_sites_script_runs_even_if_the_spool_fails(tmp_path):
    chain = tmp_path / "site script"
    chain.write_text('#!/bin/sh\necho "$JOBID" >>calls; exit 3')
    chain.chmod(0o755)
    (tmp_path / "it's a spool").touch()
    # With no PATH, there is no `logger` to write to this machine's log.
    assert install(tmp_path, chain)(CALL | {"PATH": str(tmp_path)}) == 3
    assert (tmp_path / "calls").read_text() == "7\n"


def test_a_file_goes_only_once_its_batch_is_durable(tmp_path):
    install(tmp_path)(CALL)
    first, _ = next(stream_of(tmp_path).poll({}))
    assert [batch for batch, _ in stream_of(tmp_path).poll({})] == [first]
    assert list(stream_of(tmp_path).poll({})) == []


def test_an_unfinished_file_is_awaited_and_in_the_end_rejected(tmp_path):
    install(tmp_path)(CALL)
    (file,) = (tmp_path / "it's a spool").iterdir()
    file.write_bytes(file.read_bytes()[:-3])
    assert not any(batch.records for batch, _ in stream_of(tmp_path).poll({}))
    os.utime(file, (T0, T0))
    assert reasons(batch for batch, _ in stream_of(tmp_path).poll({})) == [
        "the hook did not finish writing it"
    ]
    assert not file.exists()


def test_another_clusters_files_are_left_alone(tmp_path):
    install(tmp_path)(CALL)
    ((batch, _),) = stream_of(tmp_path, cluster="beta").poll({})
    assert not batch.facts
    assert "'alpha' are left out" in batch.notes[0]
    assert len(list((tmp_path / "it's a spool").iterdir())) == 1


def test_from_the_command_to_the_ledger(cli, tmp_path):
    cli.configure('[[source]]\nname="c"\nkind="slurm"\nspool="spool"\nsacct=false\nsqueue=false')
    (tmp_path / "theirs").write_text("#!/bin/sh\n")
    assert "another script" in cli("slurm-hook", "--output", tmp_path / "theirs", status=2).stderr
    cli("slurm-hook", "--output", tmp_path / "hook")
    subprocess.run([tmp_path / "hook"], env=CALL, check=True)
    cli("run", "--once")
    assert cli.sql("SELECT source, core_seconds FROM jobs") == [{"source": "c", "core_seconds": 10}]
