import pytest

from jobledger.local_kafka import LocalKafka
from jobledger.schemas.errors import LedgerError


def test_a_second_broker_in_one_folder_is_refused(kafka_broker):
    with pytest.raises(LedgerError, match="already running"):
        LocalKafka(kafka_broker.folder).start()


def test_without_java_the_command_says_what_it_needs(cli):
    assert "needs Java 17" in cli("local-kafka", status=1, env={"PATH": "/nonexistent"}).stderr
