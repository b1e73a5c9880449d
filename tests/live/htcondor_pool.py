"""A throwaway one-machine HTCondor pool, from Debian's package in a root file system of its own.

It needs root, debootstrap and iproute2. The pool and the process that uses it share private
mount, PID, host-name and network namespaces, so both see nothing but their own loopback.
"""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.cli import wait_for

HOST = "ap1.example.org"
USERS = ("alice", "bob", "carol")
STATE_FOLDERS = ("run/condor", "run/lock/condor", "var/log/condor", "var/spool/condor")
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"}
_ISOLATED = "JOBLEDGER_POOL_ISOLATED"


def isolate():
    """Start this program again in new namespaces. When it ends, so does all that it started."""
    if os.environ.get(_ISOLATED) and os.getpid() == 1:
        return
    unshare = "unshare --mount --uts --net --pid --fork --kill-child --mount-proc".split()  # noqa: SIM905
    os.execvpe(unshare[0], [*unshare, *sys.orig_argv], {**os.environ, _ISOLATED: "1"})


class Pool:
    def __init__(self, root):
        self.root = Path(root).resolve()
        self.event_log = self.root / "var/log/condor/EventLog"
        self.spool = self.root / "var/spool/condor"

    def install(self):
        if (self.root / "home" / USERS[-1]).exists():
            return
        subprocess.run(["debootstrap", "--variant=minbase", "trixie", self.root], check=True)
        no_start = self.root / "usr/sbin/policy-rc.d"
        no_start.write_text("#!/bin/sh\nexit 101\n")
        no_start.chmod(0o755)
        shutil.copy("/etc/hosts", self.root / "etc/hosts")
        install = (
            'mount -t proc proc "$0/proc" && mount --bind /dev "$0/dev" && chroot "$0"'
            " apt-get install -y --no-install-recommends condor tzdata"
        )
        subprocess.run(
            ["unshare", "--mount", "sh", "-c", install, self.root], check=True, env=_ENVIRONMENT
        )
        for user in USERS:
            self.as_root("useradd", "-m", user)
            self.as_root("chmod", "755", f"/home/{user}")

    @contextmanager
    def running(self, settings=""):
        """Each start is a new pool: its logs and queue are in memory."""
        assert os.getpid() == 1, "call isolate() first"
        self._mount_system()
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        subprocess.run(["hostname", HOST], check=True)
        (self.root / "etc/hosts").write_text(f"127.0.0.1 {HOST} ap1 localhost\n")
        subprocess.run(["mount", "--bind", self.root / "etc/hosts", "/etc/hosts"], check=True)
        common = Path(__file__).with_suffix(".conf").read_text()
        (self.root / "etc/condor/config.d/99-pool.conf").write_text(common + settings)
        for folder in (*STATE_FOLDERS, "var/lib/condor/execute"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
            tmpfs = ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", self.root / folder]
            subprocess.run(tmpfs, check=True)
            self.as_root("chown", "condor:condor", f"/{folder}")
        self.as_root("condor_master")
        wait_for(self._is_ready, interval=0.5)
        try:
            yield self
        finally:
            self.as_root("condor_off", "-fast", "-master", check=False)

    def client_config(self):
        """What the access point's config says, with its paths as seen from outside the root."""
        return (
            f"LOG = {self.event_log.parent}\nSPOOL = {self.spool}\nEVENT_LOG = $(LOG)/EventLog\n"
            "CONDOR_HOST = 127.0.0.1\nNETWORK_INTERFACE = 127.0.0.1\nENABLE_IPV6 = false\n"
            f"NETWORK_HOSTNAME = {HOST}\n"
        )

    def submit(self, user, description):
        """Returns the first job's id."""
        command = ("runuser", "-l", user, "-c", "condor_submit -terse")
        return self.as_root(*command, text=f"{description}\nqueue\n").split()[0]

    def as_root(self, *command, text=None, check=True):
        done = subprocess.run(
            [shutil.which("chroot"), self.root, *command],
            env=_ENVIRONMENT,
            input=text,
            capture_output=True,
            text=True,
        )
        if check and done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed: {done.stdout}{done.stderr}")
        return done.stdout

    def _mount_system(self):
        subprocess.run(["mount", "-t", "proc", "proc", self.root / "proc"], check=True)
        subprocess.run(["mount", "--bind", "/dev", self.root / "dev"], check=True)

    def _is_ready(self):
        has_slot = self.as_root("condor_status", "-af", "Name", check=False)
        return has_slot and "Total" in self.as_root("condor_q", "-allusers", check=False)
