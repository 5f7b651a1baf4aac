"""The changelog's stored format, and its writer.

Partition N of the compacted changelog topic is the write-ahead log of partition N of the keyed topic. One update is a
record for each changed state (key: the conversation ID; a tombstone if deleted), the compressed outbox in chunks, and
a commit record. The invariant is: **at a valid commit record, the latest preceding record of every key is correct.**

Without transactions, a commit record is valid only at the offset that its writer expected, so an append is a
compare-and-swap on the end offset. Records after the last valid commit come from a crashed or fenced writer. Recovery
overwrites their keys before it commits, which restores the invariant.
"""

from collections.abc import Iterable
from compression import zstd

import msgspec
from aiokafka import AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.errors import UnknownTopicOrPartitionError

from models.io.versioned_json import check_format_version, decode_json
from stream_app.concurrency import get_time_ms
from stream_app.kafka.clients import MIN_MESSAGE_BYTES
from stream_app.state.checkpoint import Checkpoint, StateUpdate
from stream_app.state.keys import METADATA_PREFIX
from stream_app.state.store import FencedError

CHANGELOG_FORMAT_VERSION = 1
COMMIT_KEY = METADATA_PREFIX + b"commit"
OUTBOX_KEY_PREFIX = METADATA_PREFIX + b"outbox:"
OUTBOX_CHUNK_BYTES = MIN_MESSAGE_BYTES - 1024

type ChangelogRecord = tuple[bytes, bytes | None]  # key and value

_compressor = zstd.ZstdCompressor(level=-1)


class ChangelogCommit(msgspec.Struct, frozen=True, kw_only=True):
    """The last record of an update.

    Attributes:
        format_version: The stored format of the changelog.
        topic: The keyed topic whose state this is.
        expected_offset: The only offset at which this record is valid. None if a transaction fences the writer.
        checkpoint: The checkpoint after the update.
        state_count: The number of states after the update, with which a restore detects missing records.
        outbox_chunk_count: The number of records that hold the outbox.
    """

    format_version: int = msgspec.field(name="format", default=CHANGELOG_FORMAT_VERSION)
    topic: str
    expected_offset: int | None
    checkpoint: Checkpoint
    state_count: int
    outbox_chunk_count: int

    @property
    def outbox_keys(self) -> list[bytes]:
        """The keys of the outbox chunks, in order."""
        return [_build_outbox_key(index) for index in range(self.outbox_chunk_count)]


def decode_commit(record: ConsumerRecord) -> ChangelogCommit:
    """Decode a record whose key is `COMMIT_KEY` and that is not a tombstone."""
    description = f"record {record.offset} of {record.topic}[{record.partition}]"
    check_format_version(record.value, CHANGELOG_FORMAT_VERSION, description)
    return decode_json(record.value, ChangelogCommit, description)


def join_outbox_chunks(chunks: Iterable[bytes]) -> bytes:
    """Return the encoded outbox that `chunks` hold."""
    data = b"".join(chunks)
    return zstd.decompress(data) if data else b""


def _split_outbox(encoded_outbox: bytes) -> dict[bytes, bytes]:
    data = _compressor.compress(encoded_outbox, zstd.ZstdCompressor.FLUSH_FRAME) if encoded_outbox else b""
    return {
        _build_outbox_key(index): data[start : start + OUTBOX_CHUNK_BYTES]
        for index, start in enumerate(range(0, len(data), OUTBOX_CHUNK_BYTES))
    }


def _build_outbox_key(index: int) -> bytes:
    return b"%b%d" % (OUTBOX_KEY_PREFIX, index)


class ChangelogWriter:
    """Appends to one changelog partition. Recovery creates a new writer, because one is unusable after a failure.

    Args:
        topic_partition: The changelog partition.
        keyed_topic: The topic whose state is logged.
        end_offset: The partition's end offset, or None if every append is part of a transaction.
        commit_offset: The offset of the last valid commit record, or `NO_COMMIT`.
        outbox_keys: The outbox keys that have a value, which the next update overwrites or deletes.
    """

    def __init__(
        self,
        topic_partition: TopicPartition,
        keyed_topic: str,
        *,
        end_offset: int | None,
        commit_offset: int,
        outbox_keys: Iterable[bytes],
    ) -> None:
        self.commit_offset = commit_offset
        self._topic_partition = topic_partition
        self._keyed_topic = keyed_topic
        self._end_offset = end_offset
        self._outbox_keys = set(outbox_keys)

    async def append_update(
        self, producer: AIOKafkaProducer, update: StateUpdate, checkpoint: Checkpoint, state_count: int
    ) -> None:
        """Append and commit `update`, which Redis has stored with `checkpoint`. See `append_records` for errors."""
        records: list[ChangelogRecord] = [
            (conversation_id.encode(), state) for conversation_id, state in update.serialized_states.items()
        ]
        records += [(conversation_id.encode(), None) for conversation_id in update.deleted_ids]
        # A transaction commits the output together with the states, so it never has to be resent from here.
        chunks = {} if self._end_offset is None else _split_outbox(update.encoded_outbox)
        records += chunks.items()
        records += [(key, None) for key in self._outbox_keys.difference(chunks)]
        commit = ChangelogCommit(
            topic=self._keyed_topic,
            expected_offset=None if self._end_offset is None else self._end_offset + len(records),
            checkpoint=checkpoint,
            state_count=state_count,
            outbox_chunk_count=len(chunks),
        )
        records.append((COMMIT_KEY, msgspec.json.encode(commit)))
        self.commit_offset = await self.append_records(producer, records) - 1
        self._outbox_keys = set(chunks)

    async def append_records(self, producer: AIOKafkaProducer, records: list[ChangelogRecord]) -> int:
        """Append `records`, which must not be empty, and return the offset that follows the last.

        Raises:
            FencedError: Another writer has appended to the partition. No commit record in `records` is valid.
        """
        topic, partition = self._topic_partition
        if partition not in await producer.partitions_for(topic):  # the broker has not propagated a new partition
            raise UnknownTopicOrPartitionError(f"{topic}[{partition}]")
        timestamp_ms = get_time_ms()
        index = 0
        while True:
            batch = producer.create_batch()
            append = batch.append
            for key, value in records[index:]:
                if not append(timestamp=timestamp_ms, key=key, value=value):
                    break
            record_count: int = batch.record_count()
            index += record_count
            base_offset: int = (await (await producer.send_batch(batch, topic, partition=partition))).offset
            if self._end_offset is not None:
                if base_offset != self._end_offset:
                    raise FencedError
                self._end_offset += record_count
            if index == len(records):
                return base_offset + record_count
