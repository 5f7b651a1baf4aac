"""The worker, end to end."""

import base64
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from aiokafka.partitioner import DefaultPartitioner

from deploy.servers import HOST, find_free_port
from models.bundles.starters import STARTERS_DIRECTORY
from stream_app import Labeler
from tests.support.assertions import assert_matches_reference_run, assert_no_tracebacks
from tests.support.data import DEMO_CHATS_PATH, REPOSITORY_ROOT, generate_conversations, index_by_turn, parse_jsonl

CAB_REQUEST = {"conversation_id": "c", "text": "I need a cab"}


def test_worker_matches_labeler_and_is_isolated(environment, broker, redis_server):
    # Neither a `models` package in the working directory nor Faust's own variables may affect the worker.
    (environment.directory / "models").mkdir()
    (environment.directory / "models" / "__init__.py").write_text("raise SystemExit('the wrong package')")
    records = generate_conversations(300)
    environment.send_utterances(records)
    worker = environment.start_worker(PROCESSING_GUARANTEE="exactly_once", APP_WEB_ENABLED="1")
    assert_matches_reference_run(environment, records, allow_duplicates=False)

    label_records = environment.read_records(environment.settings.labels_topic)
    partitions = [0, 1, 2, 3]
    assert {record.partition for record in label_records} == set(partitions)
    assert all(record.partition == DefaultPartitioner()(record.key, partitions, []) for record in label_records)

    worker_process = psutil.Process(worker.pid)
    listen_addresses = {
        connection.laddr.ip
        for process in (worker_process, broker.find_process(), redis_server.find_process())
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listen_addresses == {"127.0.0.1"}
    assert not any("torch" in Path(memory_map.path).parts for memory_map in worker_process.memory_maps())

    assert environment.stop_worker(worker) == 0
    log = environment.read_log()
    assert_no_tracebacks(log)
    assert "Alaska" not in log
    levels = {entry["level"] for entry in parse_jsonl(log)}
    assert "info" in levels
    assert "debug" not in levels


def test_send_and_tail(environment):
    environment.start_worker()
    environment.run_cli("send", DEMO_CHATS_PATH)
    expected = parse_jsonl(environment.run_cli("label", DEMO_CHATS_PATH).stdout)
    labels = parse_jsonl(environment.run_cli("tail", "--count", len(expected)).stdout)
    assert index_by_turn(labels) == index_by_turn(expected)
    [segment] = parse_jsonl(environment.run_cli("tail", "segments", "--count", 1).stdout)
    assert sum(segment["act_counts"].values()) == segment["last_turn"] - segment["first_turn"] + 1


def test_invalid_records_become_dead_letters(environment):
    invalid_cases = [
        (b"c", b"\xff\xfe not json", "not_json"),
        (b"c", b"[1]", "not_object"),
        (b"c", b'{"text": 5}', "wrong_type"),
        (b"c", b'{"speaker": "a"}', "no_text"),
        (b"c", b"[" * 900_000, "not_json"),
        (None, b'{"text": "hi"}', "no_conversation"),
        (None, b'{"text": "hi", "conversation_id": "c"}', "no_key"),
    ]
    invalid_records = [(key, value) for key, value, _ in invalid_cases]
    tombstone = (b"c", None)
    environment.send_records(
        [(b"c", b'{"text": "I need a cab"}'), *invalid_records, tombstone, (b"c", b'{"text": ""}')]
    )
    environment.start_worker()
    expected = Labeler().label({"conversation_id": "c", "text": text} for text in ("I need a cab", ""))
    assert index_by_turn(environment.wait_for_labels(2)) == index_by_turn(expected)
    dead_letters = environment.wait_for_dead_letters(len(invalid_cases))
    for key, value, reason in invalid_cases:
        [dead_letter] = [event for event in dead_letters if value.startswith(base64.b64decode(event["value_base64"]))]
        assert dead_letter["reason"] == reason
        assert dead_letter["truncated"] == (len(value) > 800_000)
        assert dead_letter["key_base64"] == (key and base64.b64encode(key).decode())


def test_flushed_redis_is_rebuilt_without_duplicate_output(environment):
    records = generate_conversations(200)
    environment.send_utterances(records[:1200])
    environment.start_worker()
    environment.wait_for_labels(1200)
    environment.wait_until_committed()
    environment.redis.flushall()
    environment.send_utterances(records[1200:])
    assert_matches_reference_run(environment, records, allow_duplicates=False)


def test_idle_conversation_closes_then_reopens_then_expires(environment):
    environment.configure(model="sgd", idle_seconds=1, expiry_seconds=12)
    environment.wait_for_log("ready", environment.start_worker())
    environment.send_utterances([CAB_REQUEST])
    [segment] = environment.wait_for_segments(1)
    assert (segment["reason"], segment["topic"]) == ("idle", "ridesharing")
    environment.send_utterances([CAB_REQUEST])
    environment.wait_for_segments(2)
    redis = environment.redis
    environment.wait_until(lambda: not any(redis.hexists(key, "c") for key in redis.keys("*:states")))
    environment.send_utterances([CAB_REQUEST])
    positions = [(label["turn"], label["segment"], label["context_reset"]) for label in environment.wait_for_labels(3)]
    assert positions == [(0, 0, False), (1, 1, True), (0, 0, False)]


def test_published_version_serves_only_new_conversations(environment):
    environment.configure(registry=environment.directory / "registry")
    worker = environment.start_worker()
    environment.send_utterances([{"conversation_id": "old", "text": "Hello"}])
    [first_label] = environment.wait_for_labels(1)
    assert "is empty" in environment.read_log()
    version = environment.run_cli("models", "publish", STARTERS_DIRECTORY / "switchboard").stdout.decode().strip()
    environment.wait_for_log(f"serving version {version}")
    records = [{"conversation_id": conversation_id, "text": "Yes."} for conversation_id in ("old", "new")]
    environment.send_utterances(records)
    environment.wait_for_labels(3)
    environment.stop_worker(worker)
    environment.start_worker()
    environment.send_utterances(records)
    assignments = {
        (label["conversation_id"], label["model_version"], label["context_reset"])
        for label in environment.wait_for_labels(5)
    }
    assert assignments == {("old", first_label["model_version"], False), ("new", version, False)}


def test_conversation_on_another_starter_continues_after_the_default_changes(environment):
    previous_model = "sgd"  # the default of release 0.2.0
    worker = environment.start_worker(TURNSTREAM_MODEL=previous_model)
    environment.send_utterances([CAB_REQUEST])
    environment.wait_for_labels(1)
    environment.stop_worker(worker)
    environment.start_worker()
    environment.send_utterances([CAB_REQUEST])
    expected = Labeler(previous_model).label([CAB_REQUEST, CAB_REQUEST])
    assert index_by_turn(environment.wait_for_labels(2)) == index_by_turn(expected)


@pytest.mark.parametrize(
    ("variable", "address_template", "message"),
    [
        ("TURNSTREAM_BROKER", "{host}:{port}", "cannot reach Kafka"),
        ("TURNSTREAM_REDIS_URL", "redis://:hunter2@{host}:{port}", "cannot use Redis"),
    ],
)
def test_worker_logs_an_unavailable_server_and_waits(environment, variable, address_template, message):
    worker = environment.start_worker(**{variable: address_template.format(host=HOST, port=find_free_port())})
    environment.wait_for_log(message, worker)
    assert environment.stop_worker(worker) == 0
    assert_no_tracebacks(environment.read_log())
    assert "hunter2" not in environment.read_log()


def test_worker_logs_a_configuration_error_and_exits(environment):
    for variable, value, message in [
        ("TURNSTREAM_REDIS_URL", environment.settings.redis_url.replace("//", "//who:hunter2@"), "invalid username"),
        ("TURNSTREAM_REGISTRY", str(DEMO_CHATS_PATH), "cannot use the registry"),
        ("TURNSTREAM_BROKERS", "x", "did you mean TURNSTREAM_BROKER?"),
    ]:
        worker = environment.start_worker(**{variable: value})
        environment.wait_for_log(message, worker)
        assert worker.wait(60) == 1
    assert_no_tracebacks(environment.read_log())
    assert "hunter2" not in environment.read_log()


def test_demo_prints_every_utterance_and_summary(environment):
    command = [sys.executable, "-m", "deploy.demo"]
    result = subprocess.run(command, env=environment.variables, cwd=REPOSITORY_ROOT, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    _header, *rows = result.stdout.decode().splitlines()
    records = parse_jsonl(DEMO_CHATS_PATH.read_bytes())
    for row, record, label in zip(rows, records, Labeler().label(records), strict=False):
        assert all(cell in row for cell in (record["text"], label["act_name"], label["topic"] or "-"))
    summary_rows = {row.split()[0]: row for row in rows[len(records) :] if row}
    for summary in Labeler().summarize(records):
        assert summary["topic"] in summary_rows[summary["conversation_id"]]
