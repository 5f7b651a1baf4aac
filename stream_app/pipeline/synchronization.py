"""The recovery steps that make Redis, the changelog and the placement index agree."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched

from aiokafka import ConsumerRecord, TopicPartition

from stream_app.concurrency import gather_all
from stream_app.kafka.producer_pool import ProducerPool
from stream_app.pipeline.partition import PartitionContext
from stream_app.settings import Settings
from stream_app.state.changelog import (
    COMMIT_KEY,
    OUTBOX_KEY_PREFIX,
    ChangelogCommit,
    ChangelogRecord,
    ChangelogWriter,
    join_outbox_chunks,
)
from stream_app.state.changelog_reader import ChangelogReader, ChangelogTail
from stream_app.state.checkpoint import NO_COMMIT, Checkpoint
from stream_app.state.keys import METADATA_PREFIX
from stream_app.state.outbox import decode_outbox
from stream_app.state.placement import PlacementIndex
from stream_app.state.store import STATES_PER_PAGE, StoredProgress

logger = logging.getLogger(__name__)

_NO_PROGRESS = StoredProgress(None, [], [])


@dataclass
class RecoveringPartition:
    """What recovery knows about one partition.

    Attributes:
        context: The partition.
        progress: The checkpoint and outbox that belong to the states in Redis.
        delivered: The newest checkpoint whose output is known to be delivered.
        tail: The end of the changelog. It is empty for a partition that is only rekeyed.
        is_restored: Whether Redis was behind the changelog.
    """

    context: PartitionContext
    progress: StoredProgress
    delivered: Checkpoint | None
    tail: ChangelogTail = field(default_factory=lambda: ChangelogTail(range(0)))
    is_restored: bool = False


def is_redis_current(stored: Checkpoint | None, commit: ChangelogCommit, commit_offset: int) -> bool:
    """Return whether the checkpoint in Redis, `stored`, is that of the changelog's last `commit` or its successor."""
    if stored is None:
        return False
    return stored.update_id == commit.checkpoint.update_id or stored.changelog_offset == commit_offset


class StateSynchronizer:
    """Copies states from the changelog to Redis and back. Its methods take partitions of the keyed topic.

    `on_progress` is called for each page of states that is copied.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        reader: ChangelogReader,
        producers: ProducerPool,
        placements: PlacementIndex,
        on_progress: Callable[[], None],
    ) -> None:
        self._changelog_topic = settings.changelog_topic
        self._keyed_topic = settings.keyed_topic
        self._reader = reader
        self._producers = producers
        self._placements = placements
        self._on_progress = on_progress

    async def restore_redis(self, partitions: Sequence[RecoveringPartition]) -> None:
        """Open each partition's changelog, and replace the states in Redis if they are behind its last commit."""
        by_changelog = self._index_by_changelog(partitions)
        known_commits = {
            changelog: _find_known_commit_offset(partition) for changelog, partition in by_changelog.items()
        }
        outdated = {}
        for changelog, tail in (await self._reader.read_tails(known_commits)).items():
            partition = by_changelog[changelog]
            partition.tail = tail
            if tail.commit and not self._is_usable(tail.commit, partition.delivered):
                tail.discard_commit()
            self._open_writer(partition, tail.commit.outbox_keys if tail.commit else [])
            if tail.commit and not is_redis_current(partition.progress.checkpoint, tail.commit, tail.commit_offset):
                logger.warning("Redis is behind on %s: restoring it from %s", partition.context.name, changelog.topic)
                await partition.context.store.clear_states()
                outdated[changelog] = partition
        await self._restore_states(outdated)

    async def repair_changelog(self, partitions: Sequence[RecoveringPartition]) -> None:
        """Overwrite the uncommitted keys with the states in Redis. Without a commit, write every state.

        The caller must then commit an update, whose fencing token proves that Redis lost nothing in the meantime.
        """
        by_changelog = self._index_by_changelog(partitions)
        live_keys = await self._reader.read_live_keys(
            {changelog: each.tail.offsets for changelog, each in by_changelog.items() if each.tail.commit is None}
        )
        await gather_all(
            self._write_snapshot(partition.context, live_keys[changelog])
            if partition.tail.commit is None
            else self._overwrite_keys(partition.context, partition.tail.uncommitted_keys)
            for changelog, partition in by_changelog.items()
        )

    async def register_placements(self, partitions: Sequence[RecoveringPartition], partition_count: int) -> None:
        """Rebuild the placement index for each partition whose entries may be missing."""
        markers = await self._placements.read_markers(partition_count)
        if any(_has_lost_claims(partition, markers) for partition in partitions):
            # Redis was rolled back, which other workers may not have noticed yet.
            await self._placements.delete_markers(partition_count)
            markers = {}
        for context in (partition.context for partition in partitions):
            if context.index not in markers:
                await self._placements.register_partition(context.index, context.store.scan_ids(), context.claim_count)

    def _index_by_changelog(
        self, partitions: Sequence[RecoveringPartition]
    ) -> dict[TopicPartition, RecoveringPartition]:
        return {TopicPartition(self._changelog_topic, partition.context.index): partition for partition in partitions}

    def _is_usable(self, commit: ChangelogCommit, delivered: Checkpoint | None) -> bool:
        """Return False if the group's input topic has changed, or if the changelog has lost its latest updates."""
        is_outdated = delivered is not None and commit.checkpoint.batch_number < delivered.batch_number
        return commit.topic == self._keyed_topic and not is_outdated

    def _open_writer(self, partition: RecoveringPartition, outbox_keys: Iterable[bytes]) -> None:
        context = partition.context
        is_transactional = self._producers.is_transactional(context.topic_partition)
        writer = ChangelogWriter(
            TopicPartition(self._changelog_topic, context.index),
            self._keyed_topic,
            end_offset=None if is_transactional else partition.tail.offsets.stop,
            commit_offset=partition.tail.commit_offset,
            outbox_keys=outbox_keys,
        )
        context.open_changelog(writer)

    async def _restore_states(self, partitions: Mapping[TopicPartition, RecoveringPartition]) -> None:
        offset_ranges = {
            changelog: range(partition.tail.offsets.start, partition.tail.commit_offset)
            for changelog, partition in partitions.items()
        }
        outbox_chunks: dict[TopicPartition, dict[bytes, bytes]] = {changelog: {} for changelog in partitions}
        async for changelog, records_by_key in self._reader.read_latest_records(offset_ranges):
            state_records: list[ConsumerRecord] = []
            for key, record in records_by_key.items():
                if not key.startswith(METADATA_PREFIX):
                    state_records.append(record)
                elif key.startswith(OUTBOX_KEY_PREFIX):
                    outbox_chunks[changelog][key] = record.value
            await partitions[changelog].context.store.restore_states(state_records)
            self._on_progress()
        for changelog, partition in partitions.items():
            await self._finish_restore(partition, outbox_chunks[changelog])

    async def _finish_restore(self, partition: RecoveringPartition, outbox_chunks: Mapping[bytes, bytes]) -> None:
        context = partition.context
        commit = partition.tail.commit
        assert commit is not None
        partition.is_restored = True
        if context.store.state_count >= commit.state_count and all(map(outbox_chunks.get, commit.outbox_keys)):
            outbox = decode_outbox(join_outbox_chunks(outbox_chunks[key] for key in commit.outbox_keys))
            partition.progress = StoredProgress(commit.checkpoint, outbox, [])
            logger.info("restored %d conversations on %s", context.store.state_count, context.name)
            return
        logger.error(
            "%s has lost records: it holds %d of the %d conversations of %s, so the input is replayed instead",
            self._changelog_topic,
            context.store.state_count,
            commit.state_count,
            context.name,
        )
        await context.store.clear_states()
        await self._append_records(context, [(COMMIT_KEY, None)])
        partition.tail.discard_commit()
        partition.progress = _NO_PROGRESS

    async def _write_snapshot(self, context: PartitionContext, live_keys: set[bytes]) -> None:
        async for states in context.store.scan_states():
            await self._append_records(context, list(states.items()))
            live_keys.difference_update(states)
        await self._overwrite_keys(context, live_keys - {COMMIT_KEY})

    async def _overwrite_keys(self, context: PartitionContext, keys: Iterable[bytes]) -> None:
        """Write the state in Redis for each of `keys`, or a tombstone. The next update writes the outbox again."""
        for page in batched(keys, STATES_PER_PAGE, strict=False):
            states = await context.store.read_states([key for key in page if not key.startswith(METADATA_PREFIX)])
            await self._append_records(context, [(key, states.get(key)) for key in page])

    async def _append_records(self, context: PartitionContext, records: list[ChangelogRecord]) -> None:
        writer = context.changelog
        if writer and records:
            async with self._producers.use_producer(context.topic_partition) as producer:
                await writer.append_records(producer, records)
            self._on_progress()


def _find_known_commit_offset(partition: RecoveringPartition) -> int:
    checkpoints = filter(None, [partition.progress.checkpoint, partition.delivered])
    return max((checkpoint.changelog_offset for checkpoint in checkpoints), default=NO_COMMIT)


def _has_lost_claims(partition: RecoveringPartition, markers: Mapping[int, int]) -> bool:
    marker = markers.get(partition.context.index)
    return marker is not None and (partition.is_restored or marker < partition.context.claim_count)
