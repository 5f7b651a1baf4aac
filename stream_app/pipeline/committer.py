"""The commit sequence.

1. Store the states, the checkpoint and the outbox in Redis atomically (`commit_updates`).
2. Append them to the changelog, and wait for the broker's acknowledgement (`commit_updates`).
3. Produce the outbox, and wait for the broker's acknowledgements (`commit_updates`).
4. Commit the offset to Kafka (`commit_offsets`).
5. Delete the outbox from Redis (`clear_outboxes`).

For a transactional partition, steps 2 to 4 are one transaction. After a failure at any step, recovery resumes from
Redis, or from the changelog if Redis is behind it.
"""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence

from aiokafka.errors import CommitFailedError, IllegalStateError

from stream_app.concurrency import gather_all, get_time_ms
from stream_app.kafka.consumer import InputConsumer
from stream_app.kafka.producer_pool import ProducerPool
from stream_app.pipeline.partition import PartitionContext
from stream_app.state.checkpoint import StateUpdate, build_offset_commit, build_offset_commits
from stream_app.state.placement import PlacementIndex


class BatchCommitter:
    """Runs the commit sequence. A partition must have at most one `commit_updates` call in progress."""

    def __init__(self, consumer: InputConsumer, producers: ProducerPool, placements: PlacementIndex) -> None:
        self._consumer = consumer
        self._producers = producers
        self._placements = placements
        self._offset_commit_lock = asyncio.Lock()

    async def commit_updates(self, updates: Mapping[PartitionContext, StateUpdate]) -> None:
        """Store `updates` in Redis, then log and deliver all but those of replaying partitions (steps 1 to 3)."""
        await gather_all(self._store_update(partition, update) for partition, update in updates.items())
        live_updates = {partition: update for partition, update in updates.items() if not partition.is_replaying}
        await self._deliver_updates(live_updates)
        for partition in live_updates:
            partition.mark_delivered()

    async def commit_offsets(self, partitions: Sequence[PartitionContext]) -> None:
        """Commit the delivered checkpoints to Kafka (step 4). This may run concurrently with later batches."""
        async with self._offset_commit_lock:
            checkpoints = {
                partition: partition.delivered_checkpoint
                for partition in partitions
                if partition.delivered_checkpoint
                and partition.delivered_checkpoint != partition.committed_checkpoint
                # A transaction commits its own offset, which a late commit from here could rewind.
                and not self._producers.is_transactional(partition.topic_partition)
            }
            if not checkpoints:
                return
            commits = build_offset_commits(
                {partition.topic_partition: checkpoint for partition, checkpoint in checkpoints.items()}
            )
            # These errors mean a rebalance. The next owner resends the outbox.
            with contextlib.suppress(CommitFailedError, IllegalStateError):
                await self._consumer.commit_offsets(commits)
                for partition, checkpoint in checkpoints.items():
                    partition.mark_committed(checkpoint)

    async def clear_outboxes(self, partitions: Sequence[PartitionContext]) -> None:
        """Delete each outbox whose checkpoint is committed to Kafka (step 5). No update may be in progress."""
        await gather_all(
            partition.store.clear_outbox()
            for partition in partitions
            if partition.is_recovered and partition.committed_checkpoint == partition.checkpoint
        )

    async def _store_update(self, partition: PartitionContext, update: StateUpdate) -> None:
        await partition.store_update(update, get_time_ms())
        await self._placements.release_conversations(partition.index, update.deleted_ids)

    async def _deliver_updates(self, updates: Mapping[PartitionContext, StateUpdate]) -> None:
        operations = []
        shared_updates = {}
        for partition, update in updates.items():
            if self._producers.is_transactional(partition.topic_partition):
                operations.append(self._deliver_in_transaction(partition, update))
            else:
                shared_updates[partition] = update
        if shared_updates:
            operations.append(self._deliver_after_logging(shared_updates))
        await gather_all(operations)

    async def _deliver_after_logging(self, updates: Mapping[PartitionContext, StateUpdate]) -> None:
        # An event that is delivered before its update is logged could be computed again, with another result.
        await gather_all(self._log_update(partition, update) for partition, update in updates.items())
        await self._producers.produce_shared([record for update in updates.values() for record in update.outbox])

    async def _log_update(self, partition: PartitionContext, update: StateUpdate) -> None:
        async with self._producers.use_producer(partition.topic_partition) as producer:
            await partition.log_update(update, producer)

    async def _deliver_in_transaction(self, partition: PartitionContext, update: StateUpdate) -> None:
        checkpoint = partition.checkpoint
        commit = build_offset_commit(checkpoint)
        async with self._producers.use_producer(partition.topic_partition) as producer:
            await gather_all(
                [
                    partition.log_update(update, producer),
                    self._producers.produce_transactional(partition.topic_partition, update.outbox, commit),
                ]
            )
        partition.mark_committed(checkpoint)
