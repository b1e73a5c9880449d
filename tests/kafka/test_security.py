"""TLS and SASL, against a real broker that demands them."""

import msgspec
import pytest

from jobledger.config import Config
from jobledger.config.kafka import KafkaSettings
from jobledger.local_kafka import LocalKafka, free_port
from jobledger.schemas.errors import LedgerError, UnavailableError
from jobledger.session import Session
from tests.support.certificates import self_signed
from tests.support.cli import DATA
from tests.support.workers import batch, completed, expected, running_worker

PASSWORD = "made-up-passw0rd"
MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The keys of [kafka] for each of its two listeners."""
    folder = tmp_path_factory.mktemp("secured")
    cert, key = self_signed(folder)
    client_cert, client_key = self_signed(folder, "client")
    (folder / "both.pem").write_bytes(key.read_bytes() + cert.read_bytes())
    (folder / "password").write_text(PASSWORD + "\n")
    inner, controller, sasl, mutual = (f"127.0.0.1:{free_port()}" for _ in range(4))
    properties = {
        "listeners": f"CLIENT://{inner},CONTROLLER://{controller},LOGIN://{sasl},MUTUAL://{mutual}",
        "controller.quorum.voters": f"1@{controller}",
        "listener.security.protocol.map": (
            "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,LOGIN:SASL_SSL,MUTUAL:SSL"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": client_cert,
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
        "listener.name.login.scram-sha-512.sasl.jaas.config": (
            f"{MODULES}.scram.ScramLoginModule required;"
        ),
        "listener.name.login.plain.sasl.jaas.config": (
            f'{MODULES}.plain.PlainLoginModule required user_ledger="{PASSWORD}";'
        ),
    }
    user = f"--add-scram=SCRAM-SHA-512=[name=ledger,password={PASSWORD}]"
    with LocalKafka(folder / "kafka", properties=properties, format_options=[user]):
        common = {"ca_file": cert, "partitions": 1}
        yield {
            "login": common
            | {"bootstrap": sasl, "user": "ledger", "password_file": folder / "password"},
            "mutual": common
            | {"bootstrap": mutual, "cert_file": client_cert, "key_file": client_key},
        }


def test_scram_over_tls_with_a_password_from_the_environment(secured, cli):
    login = secured["login"]
    cli.configure(
        f'[kafka]\nbootstrap = "{login["bootstrap"]}"\nca_file = "{login["ca_file"]}"\n'
        'user = "ledger"\npassword_env = "KAFKA_PASSWORD"\nprefix = "scram"\n'
        f'[[source]]\nname = "ap"\nkind = "htcondor"\ntimezone = "UTC"\n'
        f'event_log = "{DATA}/htcondor/text-cpu/EventLog"\n'
    )
    assert PASSWORD not in cli("run", "--once", env={"KAFKA_PASSWORD": PASSWORD}).stderr
    assert cli.sql("SELECT 1 FROM jobs")
    message = cli("run", status=1, env={"KAFKA_PASSWORD": "not-" + PASSWORD}).stderr
    assert "refused the login" in message
    assert PASSWORD not in message


@pytest.mark.parametrize(
    ("listener", "more"), [("login", {"sasl_mechanism": "PLAIN"}), ("mutual", {})]
)
def test_plain_from_a_file_and_client_certificates(secured, clickhouse, tmp_path, listener, more):
    kafka = KafkaSettings(**secured[listener], **more, prefix=listener)
    config = Config(data=tmp_path, kafka=kafka, clickhouse=clickhouse.settings)
    with Session(config) as site, running_worker(site):
        site.send([batch(range(5))])
        assert site.settle()
        assert completed(site) == expected(range(5))


@pytest.mark.parametrize(
    ("listener", "change", "error", "message"),
    [
        ("login", {"ca_file": None, "tls": True}, LedgerError, "is not trusted"),
        ("login", {"sasl_mechanism": "SCRAM-SHA-256"}, LedgerError, "refused the login"),
        ("login", {"ca_file": None}, UnavailableError, "TLS"),
        ("mutual", {"cert_file": None, "key_file": None}, UnavailableError, "TLS"),
    ],
)
def test_what_is_refused_is_explained(secured, tmp_path, listener, change, error, message):
    config = Config(data=tmp_path, kafka=KafkaSettings(**secured[listener] | change))
    with Session(config) as site, pytest.raises(error, match=message):
        site.kafka.check()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"user": "a", "password_env": "B", "sasl_mechanism": "PLAIN"}, "set `tls = true`"),
        ({"user": "a"}, "goes together with"),
        ({"password": "in the config"}, "unknown field"),
        ({"bootstrap": "kafka://broker:9092"}, "must be host:port"),
    ],
)
def test_unsafe_or_incomplete_settings(keys, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert({"bootstrap": "broker.invalid:9092"} | keys, KafkaSettings)
