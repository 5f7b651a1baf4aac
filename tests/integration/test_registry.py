"""The model registry on a directory and on S3: publishing, canaries, rollback and pruning."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from deploy.servers import find_free_port
from models.bundles.bundle import Bundle
from models.bundles.registry import Registry
from models.bundles.starters import STARTERS_DIRECTORY, load_starter
from models.errors import TurnstreamError
from stream_app import Labeler
from tests.support.assertions import assert_matches_reference_run
from tests.support.commands import wait_until
from tests.support.data import generate_conversations, index_by_turn
from tests.support.servers import S3Server, run_server

STARTER_VERSION = load_starter("starter").version
SWITCHBOARD_VERSION = load_starter("switchboard").version
# Exits with code 9 after writing the bundle's files and before writing the routing entry.
CRASHING_PUBLISHER = """
import os
import sys

from models.bundles.registry import Registry
from models.bundles.starters import load_starter

write_file = Registry._write_file


def write_or_crash(self, name, *args, **kwargs):
    if "routing" in name:
        os._exit(9)
    return write_file(self, name, *args, **kwargs)


Registry._write_file = write_or_crash
Registry(sys.argv[1]).publish_bundle(load_starter("switchboard"))
"""


def is_writable(filesystem):
    try:
        filesystem.pipe_file("models/probe", b"x")
    except OSError:
        return False
    return True


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        run_server(S3Server(tmp_path_factory.mktemp("s3")), signal.SIGKILL) as server,
    ):
        for name, value in server.client_variables.items():
            monkeypatch.setenv(name, value)
        filesystem = fsspec.filesystem("s3")
        filesystem.mkdir("models")
        wait_until(lambda: is_writable(filesystem))  # SeaweedFS accepts connections before it can store objects
        yield server


@pytest.fixture(params=["directory", "s3"])
def registry_url(request, tmp_path):
    if request.param == "directory":
        return str(tmp_path / "registry")
    request.getfixturevalue("s3_server")
    return f"s3://models/nested/{tmp_path.name}"


def test_concurrent_publishes_are_all_recorded(registry_url):
    bundles = [Bundle({"acts/model.json": bytes([index])}) for index in range(12)]
    with ThreadPoolExecutor(6) as executor:
        routings = list(executor.map(lambda bundle: Registry(registry_url).publish_bundle(bundle), bundles))
    registry = Registry(registry_url)
    assert registry.read_history() == sorted(routings, key=lambda routing: routing.revision)
    stored_versions = {registry.load_bundle(version).version for version in registry.read_routing().published}
    assert stored_versions == {bundle.version for bundle in bundles}


def test_interrupted_publish_is_not_visible(registry_url):
    assert subprocess.run([sys.executable, "-c", CRASHING_PUBLISHER, registry_url]).returncode == 9
    with pytest.raises(TurnstreamError, match="no version"):
        Registry(registry_url).load_bundle(SWITCHBOARD_VERSION)
    assert Registry(registry_url).publish_bundle(load_starter("switchboard")).published == (SWITCHBOARD_VERSION,)
    assert Registry(registry_url).load_bundle(SWITCHBOARD_VERSION).version == SWITCHBOARD_VERSION


def test_missing_bucket_or_parent_directory_is_an_error(s3_server, tmp_path):
    for url in ("s3://no-such-bucket/models", str(tmp_path / "not-mounted" / "models")):
        with pytest.raises(TurnstreamError, match="cannot use the registry"):
            Registry(url).read_routing()


def publish_canary(environment):
    environment.run_cli("models", "publish", STARTERS_DIRECTORY / "starter")
    result = environment.run_cli("models", "publish", STARTERS_DIRECTORY / "switchboard", "--no-promote")
    assert result.stdout.decode() == SWITCHBOARD_VERSION + "\n"
    assert b"lose the topics account_access" in result.stderr
    assert b"gain the acts %" in result.stderr
    environment.run_cli("models", "canary", SWITCHBOARD_VERSION, "--share", "30%")
    assert b"canary 30%" in environment.run_cli("models", "list").stdout


def test_canary_rollback_and_prune_under_traffic(registry_url, environment):
    environment.configure(registry=registry_url)
    registry = Registry(registry_url)
    publish_canary(environment)

    # New conversations are split between the current version and the canary.
    records = generate_conversations(100, end=False)
    first_records = {record["conversation_id"]: record for record in reversed(records)}
    worker = environment.start_worker()
    environment.send_utterances(first_records.values())
    labels = environment.wait_for_labels(len(first_records))
    canary_ids = {label["conversation_id"] for label in labels if label["model_version"] == SWITCHBOARD_VERSION}
    assert canary_ids == set(filter(registry.read_routing().get_route(None).is_routed_to_canary, first_records))
    assert 15 < len(canary_ids) < 45

    # Each conversation stays on its version through a promotion and a restart.
    environment.run_cli("models", "promote", SWITCHBOARD_VERSION)
    environment.wait_for_log(f"serving version {SWITCHBOARD_VERSION}")
    environment.stop_worker(worker)
    worker = environment.start_worker()
    environment.send_utterances(records)
    expected = Labeler("switchboard").label(record for record in records if record["conversation_id"] in canary_ids)
    expected += Labeler().label(record for record in records if record["conversation_id"] not in canary_ids)
    assert index_by_turn(environment.wait_for_labels(len(records))) == index_by_turn(expected)

    # A rollback moves conversations off the retired version, and resets their context but not their turn count.
    environment.run_cli("models", "rollback")
    environment.wait_for_log(f"serving version {STARTER_VERSION}", worker)
    environment.send_utterances(
        {"conversation_id": conversation_id, "text": "Thanks", "utterance_id": "last"}
        for conversation_id in first_records
    )
    labels = environment.wait_for_labels(len(records) + len(first_records))
    last_labels = [label for label in labels if label["utterance_id"] == "last"]
    assert {label["model_version"] for label in last_labels} == {STARTER_VERSION}
    assert {label["conversation_id"] for label in last_labels if label["context_reset"]} == canary_ids
    assert all(label["turn"] > 0 for label in last_labels)

    # Pruning retains a version that open conversations use.
    for index in range(2):
        registry.publish_bundle(Bundle({**load_starter("switchboard").files, "note.txt": bytes([index])}))
    assert environment.run_cli("models", "prune", "--keep", 0).stdout.decode().split() == [SWITCHBOARD_VERSION]
    assert Registry(registry_url).load_bundle(STARTER_VERSION).version == STARTER_VERSION
    assert len(environment.run_cli("models", "history").stdout.splitlines()) == 8


def test_worker_keeps_its_loaded_model_when_the_registry_is_corrupt(environment):
    registry_directory = environment.directory / "registry"
    environment.configure(registry=registry_directory, http_port=find_free_port())
    registry = Registry(str(registry_directory))
    registry.publish_bundle(load_starter("starter"))
    environment.wait_for_log("ready", environment.start_worker())

    # Not a starter itself, which the worker would load from its own package instead.
    bundle = Bundle({**load_starter("switchboard").files, "note.txt": b""})
    registry.publish_bundle(bundle, promote=False)
    (registry_directory / "versions" / bundle.version / "acts" / "step.onnx").write_bytes(b"truncated")
    registry.update_routing("promote", lambda routing: routing.promote_version(bundle.version))
    environment.wait_for_log("does not match its checksum")
    (registry_directory / "routing" / "00000004.json").write_text('{"format": 99}')
    environment.wait_for_log("needs a newer turnstream")

    records = generate_conversations(10)
    environment.send_utterances(records)
    assert_matches_reference_run(environment, records)
    for kind in ("bundle", "registry"):
        assert environment.get_metric("turnstream_model_errors_total", kind=kind) >= 1
    # A new worker has no loaded model to fall back on.
    assert environment.start_worker(TURNSTREAM_HTTP_PORT="").wait(60) == 1
