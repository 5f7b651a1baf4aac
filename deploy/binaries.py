"""Locate Java, Maven, Redis and Kafka's jars, and install those that are missing into the checkout."""

import hashlib
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import click

from deploy.conda import LOCAL_DIRECTORY, InstallationError, install_package

KAFKA_POM = Path(__file__).parent / "kafka" / "pom.xml"
DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0"
JAVA_VERSION = 25
MIN_REDIS_VERSION = 7


def install_program(match_spec: str, relative_path: str) -> Path:
    """Install the conda-forge package `match_spec`, and return the program at `relative_path` in its prefix."""
    try:
        return install_package(match_spec) / relative_path
    except InstallationError as error:
        raise click.ClickException(f"{error}\nAlternatively, put {Path(relative_path).name} on PATH.") from None


def _find_on_path(program: str, version_flag: str, version_pattern: str, min_version: int) -> Path | None:
    path = shutil.which(program)
    if path is None:
        return None
    result = subprocess.run([path, version_flag], capture_output=True, text=True)
    match = re.search(version_pattern, result.stdout + result.stderr)
    return Path(path) if match and int(match[1]) >= min_version else None


@cache
def find_java() -> Path:
    """Return the path of `java`."""
    installed = _find_on_path("java", "-version", r'version "(\d+)', JAVA_VERSION)
    return installed or install_program(f"openjdk {JAVA_VERSION}.*", "lib/jvm/bin/java")


@cache
def find_redis_server() -> Path:
    """Return the path of `redis-server`."""
    installed = _find_on_path("redis-server", "--version", r"v=(\d+)", MIN_REDIS_VERSION)
    return installed or install_program("redis-server 8.*", "bin/redis-server")


@cache
def get_kafka_classpath() -> str:
    """Return the Java class path of the broker, after downloading its jars if necessary."""
    pom_digest = hashlib.sha256(KAFKA_POM.read_bytes()).hexdigest()[:8]
    jar_directory = LOCAL_DIRECTORY / "programs" / f"kafka-{pom_digest}"
    marker = jar_directory / "installed"
    if not marker.exists():
        _download_kafka(jar_directory)
        marker.touch()
    return f"{jar_directory}/*"


def _download_kafka(jar_directory: Path) -> None:
    maven = shutil.which("mvn") or install_program("maven 3.*", "bin/mvn")
    click.echo("downloading Apache Kafka from Maven Central", err=True)
    command = [str(maven), "-q", "-B", "-f", str(KAFKA_POM)]
    command += [f"{DEPENDENCY_PLUGIN}:copy-dependencies", f"-DoutputDirectory={jar_directory}"]
    environment = dict(os.environ)
    # Maven runs on any system Java, which trusts the certificate of the machine's proxy if there is one.
    if not shutil.which("java"):
        environment["JAVA_HOME"] = str(find_java().parent.parent)
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode:
        raise click.ClickException(
            f"Maven could not download Kafka:\n{(result.stdout + result.stderr)[:1500]}\n"
            "Maven reads proxies and mirrors from ~/.m2/settings.xml."
        )
