"""Liveness, readiness and consumer lag. Liveness depends on progress, so it fails only when a restart may help."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from models.errors import ServiceUnavailableError
from stream_app.kafka.consumer import InputConsumer
from stream_app.observability.metrics import HealthMetrics
from stream_app.state.connection import REDIS_ERRORS
from stream_app.state.store import FencedError

logger = logging.getLogger(__name__)

MAX_LAG_CHECK_INTERVAL_SECONDS = 5.0
LAG_CHECK_TIMEOUT_SECONDS = 5.0
MAX_ERROR_LENGTH = 300


class MonitoredPartition(Protocol):
    """The read-only view of an assigned partition that health checks need."""

    name: str
    topic_partition: TopicPartition

    @property
    def is_recovered(self) -> bool:
        """Whether the partition is consuming records."""

    @property
    def processed_offset(self) -> int:
        """The offset up to which state is stored."""

    @property
    def completed_offset(self) -> int:
        """The offset up to which state is stored and output is delivered."""


class _LagObservation(NamedTuple):
    """The offset of a partition with lag, and the monotonic time at which that offset was first observed."""

    offset: int
    observed_at: float


class HealthMonitor:
    """Tracks errors and partition progress for the probes.

    Attributes:
        partitions: The current assignment, or None outside the consumer group. The poll loop sets it.
        is_processing: Whether fetched records are being processed or committed. The poll loop sets it.
    """

    def __init__(
        self, stall_timeout_seconds: float, metrics: HealthMetrics, get_time: Callable[[], float] = time.monotonic
    ) -> None:
        self.partitions: Sequence[MonitoredPartition] | None = None
        self.is_processing = False
        self._stall_timeout_seconds = stall_timeout_seconds
        self._metrics = metrics
        self._get_time = get_time
        self._error_description = ""
        self._is_outage = False  # Redis or the schema registry is unavailable, which a restart would not fix
        self._is_schema_registry_outage = False
        self._is_kafka_unresponsive = False
        self._lag_observations: dict[str, _LagObservation] = {}
        self._stalled_names: list[str] = []
        metrics.ready.set_function(lambda: self.get_readiness_error() is None)
        metrics.stalled_partitions.set_function(lambda: len(self._stalled_names))

    def get_liveness_error(self) -> str | None:
        """Return why the worker should be restarted, or None."""
        return f"no progress on {', '.join(self._stalled_names)}" if self._stalled_names else None

    def get_readiness_error(self) -> str | None:
        """Return why the worker is not ready, or None."""
        if self._error_description or self._is_kafka_unresponsive:
            return "waiting for a server; see the log"
        if self.partitions is None or not all(partition.is_recovered for partition in self.partitions):
            return "starting or recovering partitions"
        return self.get_liveness_error()

    def record_failure(self, error: Exception) -> None:
        """Record a retriable error, and log it unless it repeats the previous one."""
        self._is_outage = isinstance(error, (ServiceUnavailableError, *REDIS_ERRORS))
        self._is_schema_registry_outage = self.is_processing and isinstance(error, ServiceUnavailableError)
        description = _describe_error(error)
        if description != self._error_description:
            self._error_description = description
            logger.warning("waiting: %s", description)

    def record_success(self, *, had_records: bool) -> None:
        """Clear the last error. An empty fetch does not use the schema registry, so it cannot end that outage."""
        if had_records or not self._is_schema_registry_outage:
            self.clear_failure()

    def record_recovery_progress(self) -> None:
        """Restart the stall timers. Copying states can take longer than the stall timeout, and moves no offset."""
        self._lag_observations = {}

    def clear_failure(self) -> None:
        """Clear the last error unconditionally."""
        self._error_description = ""
        self._is_outage = False
        self._is_schema_registry_outage = False

    async def monitor_lag(self, consumer: InputConsumer) -> None:
        """Check lag periodically until cancelled. aiokafka retries without raising, so stalls must be polled for."""
        while True:
            await asyncio.sleep(min(MAX_LAG_CHECK_INTERVAL_SECONDS, self._stall_timeout_seconds / 4))
            await self.check_lag(consumer)

    async def check_lag(self, consumer: InputConsumer) -> None:
        """Measure each partition's lag, and update the stalled partitions."""
        try:
            async with asyncio.timeout(LAG_CHECK_TIMEOUT_SECONDS):
                lags = await self._measure_lags(consumer)
        except KafkaError, TimeoutError:
            if not self._is_kafka_unresponsive:
                logger.warning("waiting: Kafka is not responding")
            self._is_kafka_unresponsive = True
            self._lag_observations = {}
            self._stalled_names = []
            return
        self._is_kafka_unresponsive = False
        self._metrics.lag.clear()
        for partition, lag in lags.items():
            self._metrics.lag.labels(*partition.topic_partition).set(lag)
        self._update_stalled_partitions([partition for partition, lag in lags.items() if lag and not self._is_outage])

    async def _measure_lags(self, consumer: InputConsumer) -> dict[MonitoredPartition, int]:
        partitions = list(self.partitions or ())
        if not partitions:
            return {}
        end_offsets = await consumer.get_end_offsets([partition.topic_partition for partition in partitions])
        lags = {}
        for partition in partitions:
            end_offset = end_offsets[partition.topic_partition]
            offset = partition.processed_offset
            is_idle = partition.is_recovered and not self.is_processing and partition in (self.partitions or ())
            if offset < end_offset and is_idle:
                # Transaction markers and aborted records occupy offsets that no checkpoint reaches.
                offset = max(offset, await consumer.get_position(partition.topic_partition))
            else:
                offset = partition.completed_offset
            lags[partition] = max(0, end_offset - offset)
        return lags

    def _update_stalled_partitions(self, lagging_partitions: list[MonitoredPartition]) -> None:
        now = self._get_time()
        observations = {}
        for partition in lagging_partitions:
            observation = self._lag_observations.get(partition.name)
            if observation is None or observation.offset != partition.processed_offset:
                observation = _LagObservation(partition.processed_offset, now)
            observations[partition.name] = observation
        timeout = self._stall_timeout_seconds
        stalled_names = [name for name, observation in observations.items() if now - observation.observed_at >= timeout]
        if stalled_names and not self._stalled_names:
            logger.error("no progress on %s for %g s despite consumer lag", ", ".join(stalled_names), timeout)
        self._lag_observations = observations
        self._stalled_names = stalled_names


def _describe_error(error: Exception) -> str:
    if isinstance(error, ServiceUnavailableError):
        return str(error)
    if isinstance(error, FencedError):
        return "fencing token mismatch: another worker acquired a partition, or Redis lost data"
    service = "Redis" if isinstance(error, REDIS_ERRORS) else "Kafka"
    return f"{service} failed with {type(error).__name__}: {str(error)[:MAX_ERROR_LENGTH]}"
