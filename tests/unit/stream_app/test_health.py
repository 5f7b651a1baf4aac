"""Liveness, readiness and lag, with a fake clock and consumer."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka.errors import KafkaConnectionError
from prometheus_client import CollectorRegistry
from redis.exceptions import ConnectionError as RedisConnectionError

from models.errors import ServiceUnavailableError
from stream_app.observability.health import HealthMonitor
from stream_app.observability.metrics import HealthMetrics
from stream_app.state.checkpoint import Checkpoint, StateUpdate
from stream_app.state.store import FencedError
from tests.unit.stream_app.fakes import TOPIC, make_partition

STALL_TIMEOUT_SECONDS = 60


class FakeConsumer:
    def __init__(self):
        self.end_offset = 10
        self.position = 10
        self.error = None

    async def get_end_offsets(self, topic_partitions):
        if self.error:
            raise self.error
        return dict.fromkeys(topic_partitions, self.end_offset)

    async def get_position(self, topic_partition):
        return self.position


class MonitoredWorker:
    """One running partition at offset 10, without lag."""

    def __init__(self):
        self.clock = SimpleNamespace(seconds=0)
        self.registry = CollectorRegistry()
        self.consumer = FakeConsumer()
        self.partition = make_partition(Checkpoint(offset=10))
        self.partition.start_running()
        self.health = HealthMonitor(STALL_TIMEOUT_SECONDS, HealthMetrics(self.registry), lambda: self.clock.seconds)
        self.health.partitions = [self.partition]

    def check_lag_at(self, *times):
        for seconds in times:
            self.clock.seconds = seconds
            asyncio.run(self.health.check_lag(self.consumer))

    def store_offset(self, offset):
        asyncio.run(self.partition.store_update(StateUpdate(Checkpoint(offset=offset)), now_ms=0))

    def get_lag(self):
        return self.registry.get_sample_value("turnstream_lag_records", {"topic": TOPIC, "partition": "0"})


@pytest.fixture
def worker():
    return MonitoredWorker()


def test_readiness_requires_group_membership_and_recovered_partitions(worker):
    assert worker.health.get_readiness_error() is None
    assert worker.registry.get_sample_value("turnstream_ready") == 1
    worker.partition.invalidate()
    assert "recovering" in worker.health.get_readiness_error()
    worker.health.partitions = None
    assert worker.registry.get_sample_value("turnstream_ready") == 0
    worker.health.partitions = []
    assert worker.health.get_readiness_error() is None


def test_lag_without_progress_fails_liveness_until_offset_advances(worker):
    worker.consumer.end_offset = 25
    worker.check_lag_at(0, STALL_TIMEOUT_SECONDS - 1)
    assert worker.get_lag() == 15
    assert worker.health.get_liveness_error() is None

    worker.check_lag_at(STALL_TIMEOUT_SECONDS)
    assert worker.health.get_liveness_error() == "no progress on utterances[0]"
    assert worker.health.get_readiness_error() == "no progress on utterances[0]"
    assert worker.registry.get_sample_value("turnstream_stuck_partitions") == 1

    worker.store_offset(11)
    worker.check_lag_at(STALL_TIMEOUT_SECONDS + 1)
    assert worker.health.get_liveness_error() is None


def test_long_restore_does_not_fail_liveness(worker):
    worker.consumer.end_offset = 25
    worker.check_lag_at(0)
    worker.health.record_recovery_progress()
    worker.check_lag_at(STALL_TIMEOUT_SECONDS)
    assert worker.health.get_liveness_error() is None


def test_transaction_marker_is_not_lag(worker):
    worker.consumer.end_offset = 11
    worker.consumer.position = 11
    worker.check_lag_at(0, STALL_TIMEOUT_SECONDS)
    assert worker.get_lag() == 0
    assert worker.health.get_liveness_error() is None


def test_undelivered_output_is_lag(worker):
    worker.consumer.end_offset = 25
    worker.consumer.position = 25
    worker.health.is_processing = True
    worker.store_offset(25)
    worker.check_lag_at(0)
    assert worker.get_lag() == 15
    worker.partition.mark_delivered()
    worker.check_lag_at(1)
    assert worker.get_lag() == 0


@pytest.mark.parametrize(
    ("error", "is_live"),
    [(RedisConnectionError(), True), (ServiceUnavailableError("unavailable"), True), (FencedError(), False)],
)
def test_outage_fails_readiness_but_not_liveness(worker, error, is_live):
    worker.consumer.end_offset = 25
    worker.health.record_failure(error)
    worker.check_lag_at(0, STALL_TIMEOUT_SECONDS)
    assert "waiting for a server" in worker.health.get_readiness_error()
    assert (worker.health.get_liveness_error() is None) == is_live


def test_unresponsive_kafka_fails_readiness_and_restarts_stall_timer(worker):
    worker.consumer.end_offset = 25
    worker.check_lag_at(0, STALL_TIMEOUT_SECONDS)
    worker.consumer.error = KafkaConnectionError()
    worker.check_lag_at(STALL_TIMEOUT_SECONDS + 1)
    assert "waiting for a server" in worker.health.get_readiness_error()
    assert worker.health.get_liveness_error() is None
    worker.consumer.error = None
    worker.check_lag_at(STALL_TIMEOUT_SECONDS + 2)
    assert worker.health.get_readiness_error() is None


@pytest.mark.parametrize(
    ("error", "is_cleared_by_empty_fetch"),
    [(RedisConnectionError(), True), (ServiceUnavailableError("schema registry unavailable"), False)],
)
def test_only_records_end_schema_registry_outage(worker, error, is_cleared_by_empty_fetch):
    worker.health.is_processing = True
    worker.health.record_failure(error)
    worker.health.record_success(had_records=False)
    assert (worker.health.get_readiness_error() is None) == is_cleared_by_empty_fetch
    worker.health.record_success(had_records=True)
    assert worker.health.get_readiness_error() is None
