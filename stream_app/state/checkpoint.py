"""A partition's checkpoint, its encoding in Redis and in Kafka commit metadata, and the update that advances it."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from models.inference.state import ConversationState
from models.io.versioned_json import check_format_version, decode_json
from stream_app.kafka.producer import ProducerRecord
from stream_app.state.outbox import encode_outbox

CHECKPOINT_FORMAT_VERSION = 2
NO_COMMIT = -1  # as a changelog offset
NO_DELETION_REQUEST = -1  # as a control topic offset

# Stored values of `Checkpoint.context_reset_until_ms` that are not timestamps.
NO_CONTEXT_RESET = -1
CONTEXT_RESET_FROM_NEXT_RECORD = 0  # the next batch replaces it with its first timestamp plus the idle timeout

_ENCODED_PREFIX = '{"format":'  # distinguishes a checkpoint from the commit metadata of other tools


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True):
    """The processing position of one partition.

    Redis holds the latest checkpoint, the changelog the latest one whose output may have been delivered, and Kafka's
    commit metadata the latest one whose output was. Format 1 ends at `deletion_request_offset`.

    Attributes:
        format_version: The stored format. It must remain the first field.
        offset: The offset of the next record to process.
        batch_number: Orders checkpoints. It increases with each update, except during a replay.
        last_record_timestamp_ms: The timestamp of the record before `offset`, which detects a recreated topic.
        replay_start_offset: The first offset of the oldest open conversation.
        idle_closed_offset: Conversations with no record after this offset were closed by the idle timeout.
        truncated_before_offset: Records immediately before this offset were deleted from the log unprocessed.
        context_reset_until_ms: A conversation first seen by this time may have started in unprocessed records.
        deletion_request_offset: The control topic offset of the last deletion request applied.
        deletion_request_time_ms: The time of that request, which detects a recreated control topic.
        update_id: A random number that identifies the update.
        changelog_offset: The offset of the previous update's commit record in the changelog.
        claim_count: The partition's marker in the placement index.
    """

    format_version: int = msgspec.field(name="format", default=CHECKPOINT_FORMAT_VERSION)
    offset: int = 0
    batch_number: int = msgspec.field(name="batch", default=0)
    last_record_timestamp_ms: int | None = msgspec.field(name="last_arrived", default=None)
    replay_start_offset: int = msgspec.field(name="replay_from", default=0)
    idle_closed_offset: int = msgspec.field(name="swept", default=-1)
    truncated_before_offset: int = msgspec.field(name="lost_before", default=0)
    context_reset_until_ms: int = msgspec.field(name="doubt_until", default=NO_CONTEXT_RESET)
    deletion_request_offset: int = msgspec.field(name="forgotten", default=NO_DELETION_REQUEST)
    deletion_request_time_ms: int = msgspec.field(name="forgotten_at", default=0)
    update_id: int = 0
    changelog_offset: int = NO_COMMIT
    claim_count: int = 0


class GroupCommit(NamedTuple):
    """The consumer group's commit for one partition."""

    offset: int
    checkpoint: Checkpoint | None  # None if another tool committed the offset


@dataclass
class StateUpdate:
    """Everything that one batch changes in one partition. It is stored atomically."""

    checkpoint: Checkpoint
    _: KW_ONLY
    outbox: list[ProducerRecord] = field(default_factory=list)
    conversations: Mapping[str, ConversationState] = field(default_factory=dict)
    serialized_states: Mapping[str, bytes] = field(default_factory=dict)  # the serialized `conversations`
    opened_ids: Collection[str] = ()  # conversations that started a new context
    deleted_ids: Collection[str] = ()

    @cached_property
    def encoded_outbox(self) -> bytes:
        """The stored form of `outbox`, which must not change afterwards."""
        return encode_outbox(self.outbox)


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    """Encode `checkpoint` as JSON."""
    return msgspec.json.encode(checkpoint)


def decode_checkpoint(data: bytes, source: str) -> Checkpoint:
    """Decode a checkpoint. `source` names its location in error messages."""
    description = f"the checkpoint in {source}"
    check_format_version(data, CHECKPOINT_FORMAT_VERSION, description)
    return decode_json(data, Checkpoint, description)


def build_offset_commit(checkpoint: Checkpoint) -> OffsetAndMetadata:
    """Return a Kafka offset commit that carries `checkpoint` as its metadata."""
    return OffsetAndMetadata(checkpoint.offset, encode_checkpoint(checkpoint).decode())


def build_offset_commits(checkpoints: Mapping[TopicPartition, Checkpoint]) -> dict[TopicPartition, OffsetAndMetadata]:
    """Return the Kafka offset commit of each partition's checkpoint."""
    return {topic_partition: build_offset_commit(checkpoint) for topic_partition, checkpoint in checkpoints.items()}


def parse_offset_commit(commit: OffsetAndMetadata) -> GroupCommit | None:
    """Parse a Kafka offset commit. Return None if the group has not committed an offset."""
    if (commit.metadata or "").startswith(_ENCODED_PREFIX):
        return GroupCommit(commit.offset, decode_checkpoint(commit.metadata.encode(), "Kafka's commit metadata"))
    return GroupCommit(commit.offset, None) if commit.offset >= 0 else None
