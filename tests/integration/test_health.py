"""Liveness and readiness probes, and Prometheus metrics."""

import re
import time
from http import HTTPStatus

from deploy.servers import find_free_port
from tests.faults.injector import start_instrumented_worker
from tests.support.data import REPOSITORY_ROOT, generate_conversations, parse_jsonl
from tests.support.environment import HttpResponse, ProbeStatuses

READY = ProbeStatuses(liveness=HTTPStatus.OK, readiness=HTTPStatus.OK)
NOT_READY = ProbeStatuses(liveness=HTTPStatus.OK, readiness=HTTPStatus.SERVICE_UNAVAILABLE)
STUCK_SECONDS = 1
FILES_THAT_NAME_METRICS = ["deploy/monitoring/alerts.yaml", "deploy/monitoring/dashboard.json", "docs/operations.md"]


def wait_for_probes(environment, expected_statuses, expected_lag):
    environment.wait_until(
        lambda: (
            environment.get_probe_statuses() == expected_statuses
            and environment.get_metric("turnstream_lag_records") == expected_lag
        )
    )


def assert_log_is_json_without_text(log, records):
    assert all(entry.keys() >= {"time", "level", "message"} for entry in parse_jsonl(log))
    # A short text such as "Yes" could occur in a log message by coincidence.
    assert not any(record["text"] in log for record in records if len(record["text"]) > 12)


def test_metrics_and_probes_of_an_idle_worker(environment):
    environment.configure(http_port=find_free_port(), stuck_seconds=STUCK_SECONDS)
    worker = environment.start_worker()
    environment.wait_until(lambda: environment.get_probe_statuses() == READY)
    records = generate_conversations(20)
    environment.send_utterances(records)
    environment.send_records([(b"c", b"secret")])
    labels = environment.wait_for_labels(len(records))
    environment.wait_for_dead_letters(1)
    time.sleep(2 * STUCK_SECONDS)
    assert environment.get_probe_statuses() == READY

    get_metric = environment.get_metric
    inform_count = sum(label["act"] == "inform" for label in labels)
    low_confidence_count = sum(label["act_confidence"] < 0.5 for label in labels)
    assert get_metric("turnstream_utterances_total") == len(records)
    assert get_metric("turnstream_batch_size_sum") == len(records)
    assert get_metric("turnstream_latency_seconds_bucket", le="60.0") == len(records)
    assert get_metric("turnstream_labels_total", task="act", label="inform") == inform_count
    assert get_metric("turnstream_low_confidence_total", task="act") == low_confidence_count
    assert get_metric("turnstream_dead_letters_total", reason="not_json") == 1
    assert get_metric("turnstream_lag_records") == 0

    exposition = environment.http_get("metrics").body
    for path in FILES_THAT_NAME_METRICS:
        metric_names = re.findall(r"turnstream_[a-z_]+", (REPOSITORY_ROOT / path).read_text())
        assert [name for name in metric_names if name not in exposition] == []

    assert environment.stop_worker(worker) == 0
    assert_log_is_json_without_text(environment.read_log(), records)
    assert "secret" not in environment.read_log()


def test_redis_outage_fails_readiness_but_not_liveness(environment, redis_server):
    environment.configure(http_port=find_free_port(), stuck_seconds=STUCK_SECONDS)
    redis_server.stop()
    worker = environment.start_worker()
    environment.wait_for_log("cannot use Redis")
    assert environment.get_probe_statuses() == NOT_READY
    redis_server.start()
    environment.wait_until(lambda: environment.get_probe_statuses() == READY)
    records = generate_conversations(20)
    environment.send_utterances(records)
    environment.wait_until_committed()

    redis_server.stop()
    backlog = generate_conversations(5, seed=1)
    environment.send_utterances(backlog)
    wait_for_probes(environment, NOT_READY, expected_lag=len(backlog))
    time.sleep(2 * STUCK_SECONDS)
    assert environment.get_probe_statuses() == NOT_READY
    redis_server.start()
    wait_for_probes(environment, READY, expected_lag=0)

    assert environment.stop_worker(worker) == 0
    assert_log_is_json_without_text(environment.read_log(), records + backlog)


def test_one_stalled_partition_fails_liveness(environment):
    environment.configure(http_port=find_free_port(), stuck_seconds=STUCK_SECONDS)
    start_instrumented_worker(environment, "stuck-partition")
    environment.wait_until(lambda: environment.get_probe_statuses() == READY)
    environment.send_utterances(generate_conversations(30))
    environment.wait_for_labels(1)
    expected = HttpResponse(HTTPStatus.SERVICE_UNAVAILABLE, f"no progress on {environment.settings.input_topic}[0]\n")
    environment.wait_until(lambda: environment.http_get("healthz") == expected)
