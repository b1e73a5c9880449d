import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from jobledger.config import Config
from jobledger.session import Session
from tests.support.cli import Cli

pytest_plugins = ["tests.support.kafka", "tests.support.clickhouse"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path):
    """The real command, with a data folder of its own."""
    with Cli(tmp_path / "data") as command:
        yield command


@pytest.fixture
def session(tmp_path):
    """An empty embedded ledger in this process. A process can have only one open at a time."""
    with Session(Config(data=tmp_path / "data")) as opened:
        yield opened


@pytest.fixture(scope="session")
def public():
    """Other projects' data files, which are not part of this one."""
    beside = Path(__file__).parents[2] / "shared" / "public"
    folder = Path(os.environ.get("JOBLEDGER_PUBLIC_DATA", beside))
    if not folder.is_dir():
        pytest.skip("JOBLEDGER_PUBLIC_DATA names no folder of other projects' sample files")
    return folder
