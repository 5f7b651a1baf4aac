"""Output records, and their production in whole record batches."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.partitioner import murmur2
from aiokafka.producer.message_accumulator import BatchBuilder

from models.records.utterance import Headers
from stream_app.concurrency import gather_all, get_time_ms

RECORD_OVERHEAD_BYTES = 100  # a batch header takes 61 bytes, and a record's framing at most 36
HEADER_OVERHEAD_BYTES = 10  # two varint lengths


class ProducerRecord(msgspec.Struct, gc=False):
    """A record to produce.

    One is created per event. A struct without GC tracking costs as little as a tuple; a NamedTuple costs more.
    """

    topic: str
    key: bytes | None
    value: bytes
    headers: Headers = ()


def estimate_record_size(record: ProducerRecord) -> int:
    """Return an upper bound on the bytes that `record` counts against `max.message.bytes`."""
    return RECORD_OVERHEAD_BYTES + len(record.key or b"") + len(record.value) + count_header_bytes(record.headers)


def count_header_bytes(headers: Headers) -> int:
    """Return an upper bound on the encoded size of `headers`."""
    size = 0
    for name, value in headers:
        size += HEADER_OVERHEAD_BYTES + len(name.encode()) + len(value or b"")
    return size


async def produce_records(producer: AIOKafkaProducer, records: Iterable[ProducerRecord]) -> None:
    """Produce `records` in order, partitioned by key as the Java client does, and await every acknowledgement."""
    pending = await _partition_records(producer, records)
    timestamp_ms = get_time_ms()
    # One batch in flight per partition: otherwise the broker could reject a batch and accept the next one.
    while pending:
        acknowledgements = []
        try:
            for (topic, partition), queue in pending.items():
                batch = producer.create_batch()
                appended_count = _fill_batch(batch, queue, timestamp_ms)
                del queue[:appended_count]
                acknowledgements.append(await producer.send_batch(batch, topic, partition=partition))
        finally:
            await gather_all(acknowledgements)
        pending = {topic_partition: queue for topic_partition, queue in pending.items() if queue}


async def _partition_records(
    producer: AIOKafkaProducer, records: Iterable[ProducerRecord]
) -> dict[TopicPartition, list[ProducerRecord]]:
    queues_by_topic: dict[str, list[list[ProducerRecord]]] = {}  # each list is indexed by partition
    for record in records:
        queues = queues_by_topic.get(record.topic)
        if queues is None:
            queues = [[] for _ in await producer.partitions_for(record.topic)]
            queues_by_topic[record.topic] = queues
        queues[_hash_key(record.key or b"") % len(queues)].append(record)
    return {
        TopicPartition(topic, partition): queue
        for topic, queues in queues_by_topic.items()
        for partition, queue in enumerate(queues)
        if queue
    }


@lru_cache(1 << 16)
def _hash_key(key: bytes) -> int:
    return int(murmur2(key)) & 0x7FFFFFFF


def _fill_batch(batch: BatchBuilder, records: list[ProducerRecord], timestamp_ms: int) -> int:
    """Append `records` until `batch` is full, and return the number appended."""
    append = batch.append
    for index, record in enumerate(records):
        # aiokafka's compiled batch builder accepts headers only as a list.
        if not append(timestamp=timestamp_ms, key=record.key, value=record.value, headers=[*record.headers]):
            return index
    return len(records)
