import pytest

from jobledger.connectors import remote
from tests.microsoft.rig import Rig
from tests.support.azure_batch import AzureBatch
from tests.support.hpc_pack import HpcPack


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_DELAY", 0.0001)


@pytest.fixture
def batch(session, tmp_path):
    with AzureBatch() as service:
        yield Rig(service, session, tmp_path)


@pytest.fixture
def hpc(session, tmp_path):
    with HpcPack() as service:
        yield Rig(service, session, tmp_path)
