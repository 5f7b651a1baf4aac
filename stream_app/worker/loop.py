"""The poll loop and the rebalance callbacks."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable
from itertools import chain

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError

from models.errors import ServiceUnavailableError
from stream_app.concurrency import get_time_ms
from stream_app.kafka.consumer import InputConsumer
from stream_app.kafka.faust_adapter import Fetch
from stream_app.observability.health import HealthMonitor
from stream_app.observability.mapping_monitor import MappingMonitor
from stream_app.observability.metrics import TrafficMetrics
from stream_app.pipeline.committer import BatchCommitter
from stream_app.pipeline.in_flight import InFlightCommit
from stream_app.pipeline.partition import PartitionContext
from stream_app.pipeline.processor import BatchProcessor, ProcessedBatch
from stream_app.pipeline.recovery import RecoveryManager, finish_replay
from stream_app.state.connection import REDIS_ERRORS
from stream_app.state.store import FencedError
from stream_app.worker.maintenance import MaintenanceScheduler

logger = logging.getLogger(__name__)

# Longer than the heartbeat interval, so that a fenced worker learns of the rebalance before it reacquires partitions.
RETRY_BACKOFF_SECONDS = 1.0
DRAIN_TIMEOUT_SECONDS = 5.0
RETRIABLE_ERRORS = (FencedError, ServiceUnavailableError, KafkaError, OSError, *REDIS_ERRORS)


class PollLoop:
    """Drives the pipeline. One task alternates `poll_records` and `handle_fetch`; rebalances arrive on another.

    Every retriable error has the same handling: invalidate all partitions, back off, and recover them.
    """

    def __init__(
        self,
        *,
        create_partitions: Callable[[list[TopicPartition]], list[PartitionContext]],
        consumer: InputConsumer,
        processor: BatchProcessor,
        committer: BatchCommitter,
        in_flight: InFlightCommit,
        recovery: RecoveryManager,
        maintenance: MaintenanceScheduler,
        health: HealthMonitor,
        metrics: TrafficMetrics,
        mapping_monitor: MappingMonitor,
    ) -> None:
        self._create_partitions = create_partitions
        self._consumer = consumer
        self._processor = processor
        self._committer = committer
        self._in_flight = in_flight
        self._recovery = recovery
        self._maintenance = maintenance
        self._health = health
        self._metrics = metrics
        self._mapping_monitor = mapping_monitor
        self._partitions: list[PartitionContext] = []
        self._processing_lock = asyncio.Lock()

    def on_partitions_assigned(self, topic_partitions: Iterable[TopicPartition]) -> None:
        """Replace the assignment. The next `handle_fetch` recovers the new partitions."""
        assignment = sorted(topic_partitions)
        self._partitions = self._create_partitions(assignment)
        self._health.partitions = self._partitions
        self._health.clear_failure()  # the records that failed may now belong to another worker
        logger.info("assigned partitions %s", [topic_partition.partition for topic_partition in assignment])

    async def on_partitions_revoked(self) -> None:
        """Finish the current batch and commit offsets. After an error or timeout, the next owner recovers the batch."""
        partitions = self._partitions
        self._partitions = []
        self._health.partitions = None
        with contextlib.suppress(*RETRIABLE_ERRORS):  # includes TimeoutError, an OSError
            async with asyncio.timeout(DRAIN_TIMEOUT_SECONDS), self._processing_lock:
                if partitions:
                    await self._in_flight.wait()
                    await self._committer.commit_offsets(partitions)
                    await self._committer.clear_outboxes(partitions)

    def invalidate_partitions(self) -> None:
        """Require recovery of all partitions before they process more records."""
        for partition in self._partitions:
            partition.invalidate()

    async def poll_records(self) -> Fetch:
        """Return the next fetch. It is empty after a poll timeout or an error."""
        try:
            fetch = await self._poll_disjoint_partitions() if self._in_flight.is_pending else None
            if fetch:
                return fetch
            self._in_flight.release()
            return await self._consumer.poll_records()
        except NoOffsetForPartitionError, OffsetOutOfRangeError:
            self.invalidate_partitions()
        except KafkaError as error:
            await self._back_off(error)
        return {}

    async def handle_fetch(self, fetch: Fetch) -> None:
        """Process `fetch`, recover the partitions that need it, and run the periodic jobs."""
        self._health.is_processing = bool(fetch) or self._in_flight.is_pending
        try:
            async with self._processing_lock:
                partitions = self._partitions  # a rebalance may replace the attribute at any await
                await self._process_fetch(fetch, partitions)
                await self._finish_replays(fetch, partitions)
                await self._recover_partitions(partitions)
                await self._maintenance.run_due_jobs(partitions)
            self._health.record_success(had_records=bool(fetch))
        except RETRIABLE_ERRORS as error:
            await self._back_off(error)
        self._health.is_processing = self._in_flight.is_pending

    async def _poll_disjoint_partitions(self) -> Fetch:
        """Return buffered records of the partitions outside the in-flight commit, which can overlap with it."""
        topic_partitions = [
            partition.topic_partition
            for partition in self._partitions
            if not self._in_flight.includes_partition(partition.topic_partition)
        ]
        return await self._consumer.poll_buffered(topic_partitions) if topic_partitions else {}

    async def _process_fetch(self, fetch: Fetch, partitions: list[PartitionContext]) -> None:
        """Process and commit `fetch`. In a backlog, this overlaps the previous commit if they share no partition."""
        is_backlog = self._consumer.is_backlog(fetch)
        if not is_backlog or any(map(self._in_flight.includes_partition, fetch)):
            await self._in_flight.wait()
        unprocessed = {}
        for partition in partitions:
            # The records of an unrecovered partition are discarded. Recovery seeks back to them.
            if partition.is_recovered and partition.topic_partition in fetch:
                records = partition.select_unprocessed_records(fetch[partition.topic_partition])
                if records:
                    unprocessed[partition] = records
        if not unprocessed:
            return
        batch = await self._processor.process_batch(unprocessed, on_states_loaded=self._in_flight.release)
        await self._in_flight.wait()
        while batch.deferred_records:
            await self._commit_batch(batch)
            batch = await self._processor.process_batch(batch.deferred_records, self._in_flight.release)
        if is_backlog and not any(partition.is_replaying for partition in partitions):
            topic_partitions = [partition.topic_partition for partition in batch.updates]
            self._in_flight.defer(topic_partitions, lambda: self._commit_batch(batch))
        else:
            await self._commit_batch(batch)

    async def _commit_batch(self, batch: ProcessedBatch) -> None:
        await self._committer.commit_updates(batch.updates)
        self._metrics.record_batch(batch.metrics, get_time_ms())
        self._mapping_monitor.observe_batch(
            chain.from_iterable(decoded.utterances for decoded in batch.decoded_batches),
            chain.from_iterable(decoded.skipped_values for decoded in batch.decoded_batches),
        )

    async def _finish_replays(self, fetch: Fetch, partitions: list[PartitionContext]) -> None:
        for partition in partitions:
            if partition.is_replay_complete(fetch.get(partition.topic_partition, ())):
                await finish_replay(partition, get_time_ms())

    async def _recover_partitions(self, partitions: list[PartitionContext]) -> None:
        unrecovered = [partition for partition in partitions if not partition.is_recovered]
        if unrecovered:
            await self._maintenance.wait_for_commits()
            await self._recovery.recover_partitions(unrecovered)
            logger.info("ready")

    async def _back_off(self, error: Exception) -> None:
        self.invalidate_partitions()
        self._health.record_failure(error)
        await asyncio.sleep(RETRY_BACKOFF_SECONDS)
