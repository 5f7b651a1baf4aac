"""Local Apache Kafka and Redis on loopback, for `make services`, the tests and the benchmarks."""

import contextlib
import signal
import socket
import subprocess
import time
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

import click
import psutil

from deploy import binaries

HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 30
POLL_INTERVAL_SECONDS = 0.05
ERROR_OUTPUT_CHARACTERS = 1500
# Disable the C2 compiler: it occupies a core for minutes, which a short-lived broker does not amortize.
SHORT_LIVED_JVM_OPTIONS = ("-Xms768m", "-Xmn384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")


def find_free_port() -> int:
    """Return a TCP port that is currently unused on `HOST`."""
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


class Server:
    """A detached server process whose data, log and PID file are in `directory`.

    Attributes:
        name: Display name for error messages.
        ready_message: Text that the server logs when it accepts connections.
        ports: All ports that the server binds.
        port: The first of `ports`, to which clients connect.
    """

    name: str
    ready_message: str

    def __init__(self, directory: Path, *ports: int) -> None:
        self.directory = directory.absolute()
        self.ports = ports
        self.port = ports[0]
        self.log_path = self.directory / "log"
        self._pid_path = self.directory / "pid"

    def build_command(self) -> list[str]:
        """Write any files that the server needs into `directory`, and return its command line."""
        raise NotImplementedError

    def find_process(self) -> psutil.Process | None:
        """Return the running server process, or None."""
        with contextlib.suppress(FileNotFoundError, ValueError, psutil.Error):
            process = psutil.Process(int(self._pid_path.read_text()))
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            # An unrelated process that reuses the PID has a different working directory.
            if Path(process.cwd()).is_relative_to(self.directory.resolve()):
                return process
        return None

    def start(self) -> None:
        """Start the server unless it is running, and wait until it logs `ready_message`."""
        child = None if self.find_process() else self._spawn_process()
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self.ready_message not in (log := self.log_path.read_text(errors="replace")):
            # find_process can fail for a process that is still starting, so poll a child directly.
            is_running = child.poll() is None if child else self.find_process() is not None
            if not is_running or time.monotonic() > deadline:
                self.stop(signal.SIGKILL)
                raise click.ClickException(
                    f"{self.name} did not start. End of {self.log_path}:\n{log[-ERROR_OUTPUT_CHARACTERS:]}"
                )
            time.sleep(POLL_INTERVAL_SECONDS)

    def stop(self, signal_number: signal.Signals = signal.SIGTERM) -> None:
        """Send `signal_number` and wait for the server to exit. Kill it after `STOP_TIMEOUT_SECONDS`."""
        if process := self.find_process():
            process.send_signal(signal_number)
            deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
            with contextlib.suppress(psutil.NoSuchProcess):
                while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                    if time.monotonic() > deadline:
                        process.kill()
                    time.sleep(POLL_INTERVAL_SECONDS)
        self._pid_path.unlink(missing_ok=True)

    def _spawn_process(self) -> subprocess.Popen[bytes]:
        self._check_ports_are_free()
        self.directory.mkdir(parents=True, exist_ok=True)
        command = self.build_command()
        with self.log_path.open("wb") as log_file:
            child = subprocess.Popen(
                command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )
        self._pid_path.write_text(str(child.pid))
        return child

    def _check_ports_are_free(self) -> None:
        for port in self.ports:
            try:
                socket.create_server((HOST, port)).close()
            except OSError:
                raise click.ClickException(
                    f"{self.name} needs port {port}, which is in use. Stop the process that `lsof -i :{port}` lists "
                    "(`make stop` if another checkout started it), or set other ports: "
                    "make KAFKA_PORT=19092 REDIS_PORT=16379"
                ) from None


class RedisServer(Server):
    """Redis with append-only persistence. `arguments` extends its command line."""

    name = "Redis"
    ready_message = "Ready to accept connections"

    def __init__(self, directory: Path, port: int, arguments: Sequence[str] = ()) -> None:
        super().__init__(directory, port)
        self.arguments = arguments
        self.url = f"redis://{HOST}:{port}"

    def build_command(self) -> list[str]:
        """Return the `redis-server` command line."""
        default_arguments = ["--bind", HOST, "--port", str(self.port), "--save", "", "--appendonly", "yes"]
        return [str(binaries.find_redis_server()), *default_arguments, *self.arguments]


class KafkaServer(Server):
    """A single KRaft node that is both broker and controller. `properties` overrides its configuration."""

    name = "Kafka"
    ready_message = "Kafka Server started"
    java_options: Sequence[str] = SHORT_LIVED_JVM_OPTIONS

    def __init__(
        self, directory: Path, port: int, controller_port: int, properties: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(directory, port, controller_port)
        self.address = f"{HOST}:{port}"
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": "1",
            "controller.quorum.voters": f"1@{HOST}:{controller_port}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{controller_port}",
            "log.dirs": "data",
            "num.network.threads": "1",
            "num.io.threads": "2",
            "num.partitions": "4",
            "offsets.topic.num.partitions": "1",
            "offsets.topic.replication.factor": "1",
            "transaction.state.log.num.partitions": "1",
            "transaction.state.log.replication.factor": "1",
            "transaction.state.log.min.isr": "1",
            "group.initial.rebalance.delay.ms": "0",
            "group.min.session.timeout.ms": "1000",
            **(properties or {}),
        }

    def build_command(self) -> list[str]:
        """Write `server.properties`, format the storage on first use, and return the broker's command line."""
        properties_path = self.directory / "server.properties"
        properties_path.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        java_command = [str(binaries.find_java()), "-Xmx1g", "-Djava.net.preferIPv4Stack=true", *self.java_options]
        java_command += ["-cp", binaries.get_kafka_classpath()]
        if not (self.directory / "data" / "meta.properties").exists():
            self._format_storage(java_command, properties_path)
        return [*java_command, "kafka.Kafka", str(properties_path)]

    def _format_storage(self, java_command: list[str], properties_path: Path) -> None:
        cluster_id = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        arguments = ["format", f"--cluster-id={cluster_id}", "-c", str(properties_path)]
        result = subprocess.run(
            [*java_command, "kafka.tools.StorageTool", *arguments], cwd=self.directory, capture_output=True, text=True
        )
        if result.returncode:
            raise click.ClickException(
                f"cannot format Kafka's storage in {self.directory}:\n{result.stderr[-ERROR_OUTPUT_CHARACTERS:]}"
            )
