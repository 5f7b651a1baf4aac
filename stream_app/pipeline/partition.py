"""An assigned input partition: its status and its checkpoints."""

import random
from collections.abc import Sequence
from enum import Enum, auto

from aiokafka import AIOKafkaProducer, ConsumerRecord, TopicPartition
from msgspec.structs import replace

from models.errors import TurnstreamError
from stream_app.state.changelog import ChangelogWriter
from stream_app.state.checkpoint import (
    CHECKPOINT_FORMAT_VERSION,
    CONTEXT_RESET_FROM_NEXT_RECORD,
    NO_COMMIT,
    Checkpoint,
    StateUpdate,
)
from stream_app.state.store import RedisStateStore

UPDATE_ID_BITS = 63


class CheckpointMismatchError(TurnstreamError):
    """Kafka and Redis are inconsistent in a way that only an operator can resolve."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. Stop every worker, then run `turnstream reset --to earliest`, `latest` or a time.")


class PartitionStatusError(RuntimeError):
    """An operation is invalid in the partition's current status. This is a programming error."""


class PartitionStatus(Enum):
    """The lifecycle of an assigned partition."""

    ASSIGNED = auto()  # needs recovery; fetched records are discarded
    REPLAYING = auto()  # rebuilds state that neither Redis nor the changelog holds; emits nothing
    RUNNING = auto()  # labels records and emits events


# A completed replay returns to ASSIGNED too, so that only recovery starts a partition.
VALID_TRANSITIONS = {
    PartitionStatus.ASSIGNED: {PartitionStatus.REPLAYING, PartitionStatus.RUNNING},
    PartitionStatus.REPLAYING: {PartitionStatus.ASSIGNED},
    PartitionStatus.RUNNING: {PartitionStatus.ASSIGNED},
}


class PartitionContext:
    """One assigned partition. Other modules read its attributes, and change them only through its methods.

    Attributes:
        checkpoint: The last checkpoint stored in Redis.
        delivered_checkpoint: The last checkpoint whose output the broker has acknowledged.
        committed_checkpoint: The checkpoint in the consumer group's commit.
        replay_target: The delivered checkpoint that the replay must reach. None unless the status is REPLAYING.
        partition_count: The number of partitions of the keyed topic.
        changelog: The changelog writer. None before the first recovery, and for a partition that is only rekeyed.
        claim_count: The partition's marker in the placement index.
        updated_at_ms: The time of the last update.
    """

    def __init__(self, topic_partition: TopicPartition, store: RedisStateStore) -> None:
        self.topic_partition = topic_partition
        self.name = f"{topic_partition.topic}[{topic_partition.partition}]"
        self.index: int = topic_partition.partition
        self.store = store
        self.status = PartitionStatus.ASSIGNED
        self.checkpoint = Checkpoint()
        self.delivered_checkpoint: Checkpoint | None = None
        self.committed_checkpoint: Checkpoint | None = None
        self.replay_target: Checkpoint | None = None
        self.partition_count = 1
        self.changelog: ChangelogWriter | None = None
        self.claim_count = 0
        self.updated_at_ms = 0

    @property
    def is_recovered(self) -> bool:
        """Whether the partition is consuming records."""
        return self.status is not PartitionStatus.ASSIGNED

    @property
    def is_replaying(self) -> bool:
        """Whether the partition is rebuilding state without emitting events."""
        return self.status is PartitionStatus.REPLAYING

    @property
    def processed_offset(self) -> int:
        """The offset up to which state is stored."""
        return self.checkpoint.offset

    @property
    def completed_offset(self) -> int:
        """The offset up to which state is stored and output is delivered."""
        return min(self.checkpoint.offset, (self.delivered_checkpoint or self.checkpoint).offset)

    @property
    def next_batch_number(self) -> int:
        """The batch number of the next update. A replay keeps its number, so that an interrupted one is detected."""
        return self.checkpoint.batch_number if self.is_replaying else self.checkpoint.batch_number + 1

    def restore(
        self, *, stored: Checkpoint, delivered: Checkpoint | None, committed: Checkpoint | None, partition_count: int
    ) -> None:
        """Set the checkpoints from a recovery plan. The status must be ASSIGNED."""
        if self.is_recovered:
            raise PartitionStatusError(f"cannot restore the checkpoints of {self.name} in status {self.status.name}")
        self.checkpoint = stored
        self.delivered_checkpoint = delivered
        self.committed_checkpoint = committed
        self.partition_count = partition_count
        self.claim_count = stored.claim_count

    def open_changelog(self, writer: ChangelogWriter) -> None:
        """Replace the changelog writer."""
        self.changelog = writer

    def record_claims(self, claim_count: int) -> None:
        """Record the partition's new marker in the placement index, for the next checkpoint."""
        self.claim_count = claim_count

    def start_running(self) -> None:
        """Change the status from ASSIGNED to RUNNING."""
        self._set_status(PartitionStatus.RUNNING)

    def start_replay(self, target: Checkpoint) -> None:
        """Change the status from ASSIGNED to REPLAYING."""
        self._set_status(PartitionStatus.REPLAYING)
        self.replay_target = target

    def invalidate(self) -> None:
        """Change any status to ASSIGNED, so that the partition is recovered before it processes more records."""
        if self.is_recovered:
            self._set_status(PartitionStatus.ASSIGNED)
            self.replay_target = None

    async def store_update(self, update: StateUpdate, now_ms: int) -> None:
        """Commit `update` to Redis and advance `checkpoint`."""
        update.checkpoint = replace(
            update.checkpoint,
            format_version=CHECKPOINT_FORMAT_VERSION,
            update_id=random.getrandbits(UPDATE_ID_BITS),
            changelog_offset=self.changelog.commit_offset if self.changelog and not self.is_replaying else NO_COMMIT,
            claim_count=self.claim_count,
        )
        self.checkpoint = await self.store.commit_update(update, now_ms)
        self.updated_at_ms = now_ms

    async def log_update(self, update: StateUpdate, producer: AIOKafkaProducer) -> None:
        """Append `update`, which must be the last one stored, to the changelog."""
        if self.changelog:
            await self.changelog.append_update(producer, update, self.checkpoint, self.store.state_count)

    def mark_delivered(self) -> None:
        """Record that the broker has acknowledged all output up to `checkpoint`."""
        self.delivered_checkpoint = self.checkpoint

    def mark_committed(self, checkpoint: Checkpoint) -> None:
        """Record that the consumer group's commit holds `checkpoint`."""
        self.committed_checkpoint = checkpoint

    def select_unprocessed_records(self, records: Sequence[ConsumerRecord]) -> Sequence[ConsumerRecord]:
        """Return the fetched `records` from the checkpoint onwards. A replay excludes its target offset and later.

        Raises:
            CheckpointMismatchError: The record before the checkpoint, to which recovery seeks, has changed.
        """
        if records and records[0].offset < self.checkpoint.offset:
            if records[0].timestamp != self.checkpoint.last_record_timestamp_ms:
                raise CheckpointMismatchError(
                    f"The record at offset {records[0].offset} of {self.name} has timestamp {records[0].timestamp}, "
                    f"but the checkpoint expects {self.checkpoint.last_record_timestamp_ms}. The topic was recreated"
                )
            records = records[1:]
        if self.replay_target and records and records[-1].offset >= self.replay_target.offset:
            return [record for record in records if record.offset < self.replay_target.offset]
        return records

    def is_replay_complete(self, last_fetch: Sequence[ConsumerRecord]) -> bool:
        """Return whether the replay has processed all records before its target, given the fetch just processed."""
        if self.replay_target is None:
            return False
        # Compaction and transaction markers leave offset gaps, so the checkpoint alone may never reach the target.
        if last_fetch and last_fetch[-1].offset >= self.replay_target.offset:
            return True
        return self.checkpoint.offset >= self.replay_target.offset

    def build_next_checkpoint(self, records: Sequence[ConsumerRecord], context_reset_end_ms: int) -> Checkpoint:
        """Return the checkpoint that follows `records`, which must not be empty.

        `context_reset_end_ms` replaces `CONTEXT_RESET_FROM_NEXT_RECORD`.
        """
        context_reset_until_ms = self.checkpoint.context_reset_until_ms
        if context_reset_until_ms == CONTEXT_RESET_FROM_NEXT_RECORD:
            context_reset_until_ms = context_reset_end_ms
        return replace(
            self.checkpoint,
            offset=records[-1].offset + 1,
            batch_number=self.next_batch_number,
            last_record_timestamp_ms=records[-1].timestamp,
            context_reset_until_ms=context_reset_until_ms,
        )

    def _set_status(self, status: PartitionStatus) -> None:
        if status not in VALID_TRANSITIONS[self.status]:
            raise PartitionStatusError(f"invalid transition of {self.name} from {self.status.name} to {status.name}")
        self.status = status
