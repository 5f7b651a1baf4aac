"""Reads of fixed offset ranges, outside the consumer group."""

import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaTimeoutError

from stream_app.kafka.aiokafka_adapter import BoundedConsumer
from stream_app.kafka.clients import build_connection_options, open_client
from stream_app.settings import Settings

POLL_TIMEOUT_MS = 20
STALL_TIMEOUT_SECONDS = 30
MAX_FETCH_BYTES = 16 << 20
MAX_PARTITION_FETCH_BYTES = 4 << 20
_MAX_TIMESTAMP_MS = 2**63 - 1

type IsolationLevel = Literal["read_committed", "read_uncommitted"]


class LogReader:
    """Reads offsets and records. At most one `read_ranges` call may be in progress."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer

    async def get_end_offsets(self, topic_partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        """Return each partition's last stable offset, or its high watermark if the reader is `read_uncommitted`."""
        return dict(await self._consumer.end_offsets(topic_partitions))

    async def get_offset_ranges(self, topic_partitions: Sequence[TopicPartition]) -> dict[TopicPartition, range]:
        """Return each partition's offsets, from the log start offset to the end offset."""
        start_offsets = await self._consumer.beginning_offsets(topic_partitions)
        end_offsets = await self.get_end_offsets(topic_partitions)
        return {
            topic_partition: range(start_offsets[topic_partition], end_offset)
            for topic_partition, end_offset in end_offsets.items()
        }

    async def find_timestamp_bound(self, topic_partitions: Sequence[TopicPartition], min_bound_ms: int) -> int:
        """Return a time, at least `min_bound_ms`, that no record timestamp in `topic_partitions` exceeds."""
        bound_ms = min_bound_ms
        step_ms = 1
        while True:
            matches = await self._consumer.offsets_for_times(dict.fromkeys(topic_partitions, bound_ms + 1))
            timestamps = [match.timestamp for match in matches.values() if match]
            if not timestamps:
                return bound_ms
            bound_ms = max(timestamps) + step_ms
            if bound_ms >= _MAX_TIMESTAMP_MS:
                return _MAX_TIMESTAMP_MS
            step_ms *= 2  # a producer with a fast clock may keep appending later timestamps

    async def read_ranges(
        self, offset_ranges: Mapping[TopicPartition, range]
    ) -> AsyncIterator[tuple[TopicPartition, list[ConsumerRecord]]]:
        """Yield the records in `offset_ranges`, one partition's fetch at a time.

        Raises:
            KafkaTimeoutError: No record arrived for `STALL_TIMEOUT_SECONDS`.
        """
        consumer = self._consumer
        unfinished = [topic_partition for topic_partition, offsets in offset_ranges.items() if offsets]
        if not unfinished:
            return
        if consumer.assignment() != set(unfinished):
            consumer.assign(unfinished)
        for topic_partition in unfinished:
            consumer.seek(topic_partition, offset_ranges[topic_partition].start)
        consumer.resume(*unfinished)
        deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
        while unfinished:
            fetch = await consumer.getmany(*unfinished, timeout_ms=POLL_TIMEOUT_MS)
            for topic_partition in list(unfinished):
                if await consumer.position(topic_partition) >= offset_ranges[topic_partition].stop:
                    consumer.pause(topic_partition)
                    unfinished.remove(topic_partition)
            for topic_partition, records in fetch.items():
                stop_offset = offset_ranges[topic_partition].stop
                yield topic_partition, [record for record in records if record.offset < stop_offset]
                deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
            if unfinished and time.monotonic() > deadline:
                raise KafkaTimeoutError(f"no record from {unfinished[0].topic} for {STALL_TIMEOUT_SECONDS} seconds")


@asynccontextmanager
async def open_log_reader(settings: Settings, isolation_level: IsolationLevel) -> AsyncIterator[LogReader]:
    """Connect a `LogReader`, and close it on exit."""
    consumer = BoundedConsumer(
        **build_connection_options(settings),
        isolation_level=isolation_level,
        enable_auto_commit=False,
        auto_offset_reset="none",
        fetch_max_wait_ms=POLL_TIMEOUT_MS,  # a waiting fetch delays the next request on its connection
        fetch_max_bytes=MAX_FETCH_BYTES,
        max_partition_fetch_bytes=MAX_PARTITION_FETCH_BYTES,
    )
    async with open_client(consumer, settings):
        yield LogReader(consumer)
