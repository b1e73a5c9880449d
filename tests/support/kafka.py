"""The `kafka` fixture: a real broker, shared by all tests of one pytest process."""

import uuid

import pytest

from jobledger.config.kafka import KafkaSettings
from jobledger.local_kafka import LocalKafka


class Topics:
    """A prefix of the test's own on `broker`."""

    def __init__(self, broker, partitions=3, session_timeout=6):
        self.broker = broker
        self.settings = KafkaSettings(
            broker.bootstrap,
            prefix=f"test-{uuid.uuid4().hex[:12]}",
            partitions=partitions,
            session_timeout=session_timeout,
        )

    def section(self):
        """For a config file."""
        settings = self.settings
        return (
            f'[kafka]\nbootstrap = "{settings.bootstrap}"\nprefix = "{settings.prefix}"\n'
            f"partitions = {settings.partitions}\nsession_timeout = {settings.session_timeout}\n"
        )


@pytest.fixture(scope="session")
def kafka_broker(tmp_path_factory):
    with LocalKafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker
        broker.kill()


@pytest.fixture
def kafka(kafka_broker):
    return Topics(kafka_broker)
