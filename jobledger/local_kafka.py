"""A one-node Apache Kafka on loopback, without Docker: for trying Kafka mode, and for the tests."""

import base64
import fcntl
import os
import shutil
import socket
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import TracebackType
from typing import Final, Self

from jobledger.schemas.errors import LedgerError
from jobledger.store.sharing import try_lock

VERSION: Final = "4.4.0"
_START_TIMEOUT: Final = 180
_STOP_TIMEOUT: Final = 30
_READY: Final = "Kafka Server started"
_POM: Final = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>jobledger</groupId><artifactId>local-kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"""
_COPY_JARS: Final = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
_JAVA_OPTIONS: Final = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # starts sooner, and is fast enough
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def kafka_jars() -> Path:
    """Fetched once, from wherever Maven's own settings say."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jobledger"
    jars = cache / f"kafka-{VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "kafka.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.is_dir():
            with TemporaryDirectory(dir=cache) as scratch:
                Path(scratch, "pom.xml").write_text(_POM)
                fetch = [_program("mvn"), "-q", "-B", _COPY_JARS, "-DoutputDirectory=jars"]
                _run("Maven could not fetch Kafka", fetch, Path(scratch))
                Path(scratch, "jars").rename(jars)
    return jars


class LocalKafka:
    """Its topics stay in `folder`, and survive a restart."""

    def __init__(
        self,
        folder: Path,
        port: int = 0,
        properties: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        self.folder = folder.absolute()
        self.bootstrap = f"127.0.0.1:{port or free_port()}"
        self.process: subprocess.Popen[bytes] | None = None
        self._properties = properties or {}
        self._format_options = format_options

    def start(self) -> None:
        java = [_program("java"), *_JAVA_OPTIONS, "-cp", f"{kafka_jars()}/*"]
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Kafka's own lock comes too late: a second one would first write to the metadata log.
        if (lock := try_lock(self.folder / "in-use.lock")) is None:
            raise LedgerError(f"a local Kafka is already running in {self.folder}")
        try:
            self._launch(java, lock)
        finally:
            os.close(lock)

    def _launch(self, java: list[str], lock: int) -> None:
        (self.folder / "server.properties").write_text(self._configuration())
        if not (self.folder / "topics" / "meta.properties").exists():
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            tool = [*java, "kafka.tools.StorageTool", "format", "--config=server.properties"]
            tool += [f"--cluster-id={cluster}", *self._format_options]
            _run("Kafka could not format its folder", tool, self.folder)
        log = self.folder / "kafka.log"
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", "server.properties"],
                cwd=self.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                pass_fds=[lock],
            )  # fmt: skip
        deadline = time.monotonic() + _START_TIMEOUT
        while _READY not in (said := log.read_text(errors="replace")):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                causes = [line for line in said.splitlines() if "Exception" in line]
                raise LedgerError(f"Kafka did not start: {''.join(causes[-1:])} (see {log})")
            time.sleep(0.1)

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_STOP_TIMEOUT)
        self.kill()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.stop()

    def _configuration(self) -> str:
        controller = f"127.0.0.1:{free_port()}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": "topics",
            "listeners": f"CLIENT://{self.bootstrap},CONTROLLER://{controller}",
            "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "CLIENT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 32 << 20,
            # After a crash, the broker waits this long for its former self to expire.
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
            **self._properties,
        }
        return "".join(f"{name}={value}\n" for name, value in properties.items())


def _program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise LedgerError(f"a local Kafka needs Java 17 or later and Maven: `{name}` is not on PATH")


def _run(failure: str, command: list[str], folder: Path) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode:
        raise LedgerError(f"{failure}: {(result.stdout + result.stderr).strip()[:1000]}")
