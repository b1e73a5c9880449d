import os
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from jobledger.cli.commands import init
from jobledger.config import load_config
from jobledger.connectors.base import Context
from jobledger.connectors.htcondor import job_ads
from jobledger.connectors.htcondor.checks import ATTRIBUTES
from jobledger.connectors.slurm import checks as slurm_checks
from jobledger.connectors.slurm import hook
from jobledger.connectors.slurm.settings import JobcompKafka
from jobledger.connectors.slurm.settings import Settings as SlurmSettings
from jobledger.operations.doctor import examine
from tests.support.azure_batch import AzureBatch, Job, Pool
from tests.support.cli import DATA
from tests.support.hpc_pack import HpcPack

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def condor_config(tmp_path, monkeypatch):
    """Of an access point with default log settings, whose daemons are not running."""
    path = tmp_path / "condor_config"
    path.write_text(
        f"LOG = {tmp_path}\nSPOOL = {tmp_path}\nDAEMON_LIST = MASTER, SCHEDD\n"
        "NETWORK_HOSTNAME = ap1.example.org\nNETWORK_INTERFACE = 127.0.0.1\n"
    )
    monkeypatch.setenv("CONDOR_CONFIG", str(path))
    return path


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Stand-ins for Slurm's commands. `scontrol` shows a real cluster's config, with changes."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for command in ("scontrol", "sacct", "squeue", "sacctmgr"):
        (folder / command).write_text(f"#!/bin/sh\nexec /bin/cat {folder}/{command}.out\n")
        (folder / command).chmod(0o755)
        (folder / f"{command}.out").touch()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))

    def configure(**changes):
        shown = (DATA / "operations/scontrol-show-config.txt").read_text()
        changes = {"PrivateData": "none", **changes}
        lines = "".join(f"{name:23} = {value}\n" for name, value in changes.items())
        (folder / "scontrol.out").write_text(shown + lines)
        return folder

    return configure


def problems(session, tmp_path, sources):
    (tmp_path / "config.toml").write_text(sources)
    session.config = load_config(tmp_path / "config.toml", session.config.data)
    of_this_host = ("data folder", "installation")
    findings = [finding for subject, finding in examine(session) if subject not in of_this_host]
    return [finding for finding in findings if finding.level != "ok"]


def test_init_writes_a_config_for_what_it_finds_and_overwrites_nothing(
    condor_config, slurm, tmp_path, monkeypatch
):
    (log := tmp_path / 'job "comp" ü.log').touch()
    slurm(JobCompType="jobcomp/filetxt", JobCompLoc=log, AccountingStorageType="(null)")
    monkeypatch.setattr(os, "umask", lambda _: None)
    path = tmp_path / "etc/jobledger.toml"
    assert CliRunner().invoke(init.command, ["--config", path]).exit_code == 0
    assert tomllib.loads(path.read_text())["source"] == [
        {"name": "ap1", "kind": "htcondor", "event_log": f"{tmp_path}/EventLog"},
        {"name": "alpha", "kind": "slurm", "jobcomp_log": str(log), "sacct": False},
    ]
    assert len(load_config(path).sources) == 2
    assert "exists" in CliRunner().invoke(init.command, ["--config", path]).output


def test_the_lines_printed_for_htcondor_mend_all_and_are_those_in_deploy(
    condor_config, session, tmp_path
):
    source = '[[source]]\nname = "ap1"\nkind = "htcondor"\nevent_log = "EventLog"\nschedd = false\n'
    found = problems(session, tmp_path, source)
    assert (found[0].level, found[0].text) == ("failed", "HTCondor writes no event log")
    lines = [line for finding in found for line in finding.remedy.splitlines()[1:]]
    snippet = (DEPLOY / "htcondor/50-jobledger.conf").read_text().replace("$(LOG)", str(tmp_path))
    assert set(lines) == {line for line in snippet.splitlines() if line[:1] not in ("", "#")}
    assert {name.lower() for name in ATTRIBUTES} >= set(job_ads.ATTRIBUTES[2:])

    condor_config.write_text(condor_config.read_text() + snippet)
    (tmp_path / "EventLog").touch()
    assert problems(session, tmp_path, source) == []
    (down,) = problems(session, tmp_path, source.replace("false", "true"))[-1:]
    assert down.text.startswith("the schedd does not list its queue")


def test_slurm_settings_that_lose_figures_are_named_with_their_lines(slurm, tmp_path, monkeypatch):
    spool, script = tmp_path / "spool", tmp_path / "hook"
    spool.mkdir()
    spool.chmod(0o2770)
    script.write_text(hook.script(spool, None))
    owner = f"slurm({os.geteuid()})"

    def remedies(**changes):
        folder = slurm(**{"JobCompLoc": script, "SlurmUser": owner, **changes})
        settings = SlurmSettings(name="alpha", spool=spool, bin=folder)
        return "".join(it.remedy for it in slurm_checks.check(settings, Context(True, None)))

    assert remedies() == ""
    assert remedies(JobCompType="jobcomp/none").endswith(slurm_checks.HOOK_LINES)
    assert slurm_checks.HOOK_LINES in (DEPLOY / "slurm/jobledger.conf").read_text()
    assert f"--chain {tmp_path}/bin/sacct\n" in remedies(JobCompLoc=tmp_path / "bin/sacct")
    assert "\nJobAcctGatherType=" in remedies(JobAcctGatherType="jobacct_gather/none")
    assert remedies(AccountingStorageTRES="cpu,mem").endswith("TRES=cpu,mem,gres/gpu")
    monkeypatch.setattr(os, "geteuid", lambda: 65534)
    assert "user nobody Account=root AdminLevel=Operator" in remedies(PrivateData="jobs,usage")


def test_a_missing_completion_topic_fails(kafka):
    access = JobcompKafka(kafka.settings.bootstrap, topics=["absent"])
    settings = SlurmSettings(name="a", cluster="a", jobcomp_kafka=access, sacct=False, squeue=False)
    (finding,) = slurm_checks.check(settings, Context(True, None))
    assert (finding.level, finding.text) == ("failed", "Kafka shows no topic absent")


def test_one_failing_source_hides_no_other(session, tmp_path):
    with HpcPack() as hpc, AzureBatch([Job("j", [], Pool("big", "Standard_E64_v5"))]) as batch:
        sources = hpc.source(tmp_path) + batch.source(tmp_path)
        secrets = [*tmp_path.glob("*.key"), *tmp_path.glob("*.password")]
        for path in secrets:
            path.chmod(0o600)
        (size,) = problems(session, tmp_path, sources)
        assert size.remedy.endswith('vm_cores = { "standard_e64_v5" = CORES }')

        secrets[1].write_text("wrong")
        secrets[1].chmod(0o644)
        mode, login, again = problems(session, tmp_path, sources)
    assert mode.remedy == f"chmod o= {secrets[1]}"
    assert "does not accept user" in login.text
    assert again == size


def test_doctor_fails_with_a_line_for_each_finding(cli):
    cli.configure('[clickhouse]\nurl = "http://127.0.0.1"\npassword_file = "absent"\n')
    assert "failed  ledger: `password_file`: cannot read" in cli("doctor", status=1).stdout


def test_a_webhook_address_that_all_can_read_is_named(session, tmp_path):
    secret = tmp_path / "webhook"
    secret.write_text("https://chat.example.org/hook/1")
    secret.chmod(0o644)
    rule = '[[watchdog.rule]]\nkind = "cpu-underuse"\n'
    found = problems(session, tmp_path, f'[watchdog]\nwebhook_file = "{secret}"\n{rule}')
    assert f"chmod o= {secret}" in [finding.remedy for finding in found]
