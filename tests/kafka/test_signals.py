import ctypes
import os
import signal

from tests.support.cli import DATA, wait_for


def test_sigterm_is_noticed_whichever_thread_receives_it(cli):
    log = DATA / "htcondor" / "text-cpu" / "EventLog"
    cli.configure(f'[[source]]\nname = "ap"\nkind = "htcondor"\nevent_log = "{log}"\n')
    running = cli.start("run")
    wait_for((cli.data / "positions").exists)
    for thread in sorted(map(int, os.listdir(f"/proc/{running.pid}/task"))):
        if thread != running.pid:
            ctypes.CDLL(None).tgkill(running.pid, thread, signal.SIGTERM)
    assert running.wait(timeout=120) == 0
