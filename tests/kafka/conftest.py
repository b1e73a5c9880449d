import pytest

from jobledger.config import Config
from jobledger.session import Session


@pytest.fixture
def site(tmp_path, kafka, clickhouse):
    """A session on Kafka and a ClickHouse server. No worker is running."""
    config = Config(data=tmp_path / "site", kafka=kafka.settings, clickhouse=clickhouse.settings)
    with Session(config) as session:
        yield session
