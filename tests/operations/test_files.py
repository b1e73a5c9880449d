import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from jobledger.schemas.errors import UsageError
from jobledger.schemas.secrets import read_secret
from tests.support.cli import DATA

NOBODY = 65534
# The first session loads all the code while it may: this Python can lie in root's home.
QUERY_AS_ROOT = """
import os, sys
from pathlib import Path
from jobledger.config import Config
from jobledger.session import Session

os.access = lambda path, mode, real=os.access: mode == os.R_OK or real(path, mode)
for folder in sys.argv[1:]:
    with Session(Config(data=Path(folder))) as session:
        print(session.ledger.rows("SELECT count() FROM jobs"))
"""


def test_only_the_owner_can_read_the_data(cli):
    cli("ingest", DATA / "htcondor/text-utc-attrs/EventLog")
    paths = [path for path in (cli.data, *cli.data.rglob("*")) if not path.is_symlink()]
    assert len(paths) > 20
    assert [path for path in paths if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)] == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_query_by_root_leaves_every_file_to_the_service(tmp_path):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        command = [sys.executable, "-c", QUERY_AS_ROOT, tmp_path / "first", folder]
        assert subprocess.check_output(command, text=True, cwd=tmp_path) == "[[0]]\n[[0]]\n"
        owners = {(it.lstat().st_uid, it.lstat().st_gid) for it in Path(folder).rglob("*")}
        assert owners == {(NOBODY, NOBODY)}


@pytest.mark.parametrize("saved", [b" p w", b" p w\n", b" p w\r\n\r\n", b"\xef\xbb\xbf p w\r\n"])
def test_a_secret_is_the_same_however_the_editor_saved_it(saved, tmp_path):
    (tmp_path / "secret").write_bytes(saved)
    assert read_secret("password", tmp_path / "secret", None) == " p w"


@pytest.mark.parametrize("saved", [b"", b"hunter2\nmore", "hunter2".encode("utf-16"), None])
def test_an_unusable_secret_is_refused_and_not_shown(saved, tmp_path):
    if saved is not None:
        (tmp_path / "secret").write_bytes(saved)
    with pytest.raises(UsageError, match=str(tmp_path)) as refusal:
        read_secret("password", tmp_path / "secret", None)
    assert "hunter2" not in str(refusal.value).replace(str(tmp_path), "")
