"""Record batch parsing and the size limits, through aiokafka's own classes but without a broker."""

import asyncio
import gzip
import random
import tracemalloc
from compression import zstd
from unittest.mock import AsyncMock, Mock

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.memory_records import MemoryRecords

from stream_app.kafka import record_batches
from stream_app.kafka.aiokafka_adapter import patch_aiokafka
from stream_app.kafka.clients import (
    DEFAULT_MAX_MESSAGE_BYTES,
    build_connection_options,
    create_consumer,
    create_producer,
)
from stream_app.kafka.record_batches import MAX_BUFFER_BYTES, TRUNCATED_HEADER, RecordBatchReader
from stream_app.settings import Settings
from tests.support.record_batches import CODECS, RawHeaderName, build_record_batch

EVENT_HUBS_MAX_REQUEST_BYTES = 1_046_528
EVENT_HUBS_IDLE_TIMEOUT_MS = 240_000


def iter_records(data, reader_type=RecordBatchReader):
    patch_aiokafka()
    partition_records = fetcher.PartitionRecords(
        TopicPartition("topic", 0), reader_type(data), [], 0, None, None, True, fetcher.READ_COMMITTED
    )
    return iter(partition_records)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("max_buffer_bytes", [MAX_BUFFER_BYTES, 150_000], ids=["compiled", "incremental"])
def test_records_equal_those_of_aiokafka(codec, max_buffer_bytes, monkeypatch):
    monkeypatch.setattr(record_batches, "MAX_BUFFER_BYTES", max_buffer_bytes)
    rng = random.Random(0)
    fields = [None, b"", b"x" * 60_000, rng.randbytes(9), rng.randbytes(300)]
    records = [(*rng.choices(fields, k=2), [("é", rng.choice(fields[:2]))] * rng.randrange(3)) for _ in range(30)]
    records.append((None, rng.randbytes(140_000), []))  # LZ4 stores this in an uncompressed block
    data = build_record_batch(records, codec) + build_record_batch(records[:2], codec, base_offset=40)
    data += data[:70]  # the broker truncates the last batch at the fetch size
    actual = list(iter_records(data))
    assert len(actual) == len(records) + 2
    assert actual == list(iter_records(data, MemoryRecords))


@pytest.mark.parametrize("codec", CODECS)
def test_header_name_that_is_not_utf8_is_replaced(codec):
    records = [(b"k", b"a" * 200, []), (b"k", b"b" * 200, [(RawHeaderName(b"x\xff"), b"1")]), (b"k", b"c", [])]
    data = build_record_batch(records, codec) + build_record_batch(records, codec, base_offset=3)
    actual = list(iter_records(data))
    assert [record.offset for record in actual] == list(range(6))
    assert [record.value for record in actual] == [value for _, value, _ in records] * 2
    assert actual[4].headers == (("x\ufffd", b"1"),)


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_memory_does_not_depend_on_the_decompressed_size(codec, monkeypatch):
    max_buffer_bytes = 1 << 18
    monkeypatch.setattr(record_batches, "MAX_BUFFER_BYTES", max_buffer_bytes)
    large_field = bytes(4 << 20)
    records = [(b"k", bytes(100_000), [])] * 40
    records += [(b"k", large_field, []), (large_field, b"v", []), (b"k", b"v", [("h", large_field)]), (b"k", b"v", [])]
    data = build_record_batch(records, codec)
    tracemalloc.start()
    try:
        truncation_flags = [TRUNCATED_HEADER in record.headers for record in iter_records(data)]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert truncation_flags == [False] * 40 + [True, True, True, False]
    assert peak_bytes < 12 * max_buffer_bytes


@pytest.mark.parametrize(("codec", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_concatenated_frames_are_decompressed(codec, compress):
    payload = compress(b"a" * 200_000) + compress(b"") + compress(b"b")
    assert b"".join(record_batches._decompress_chunks(CODECS[codec], payload)) == b"a" * 200_000 + b"b"


def test_bytes_after_the_last_gzip_member_are_ignored():
    assert b"".join(record_batches._decompress_chunks(CODECS["gzip"], gzip.compress(b"a") + bytes(20))) == b"a"


def test_produce_requests_fit_the_limit_of_event_hubs():
    async def list_request_sizes():
        producer = create_producer(Settings(), DEFAULT_MAX_MESSAGE_BYTES)
        producer._metadata.leader_for_partition = Mock(return_value=1)
        producer._txn_manager.set_pid_and_epoch(1, 0)
        accumulator = producer._message_accumulator
        for partition, record_count in enumerate([2000, 400, 400, 400, 1]):
            batch = producer.create_batch()
            for _ in range(record_count):
                batch.append(timestamp=0, key=None, value=bytes(1000))
            await accumulator.add_batch(batch, TopicPartition("t" * 249, partition), timeout=1)
        sizes = []
        while batches := accumulator.drain_by_nodes(ignore_nodes=set(), muted_partitions=set())[0].get(1):
            topics = [(topic, [(index, batch.get_data_buffer())]) for (topic, index), batch in batches.items()]
            request = ProduceRequest(transactional_id="i" * 450, required_acks=-1, timeout=0, topics=topics)
            sizes.append(len(request.prepare({0: (0, 7)}).encode()))
        await producer.client.close()
        producer._closed = True
        return sizes

    sizes = asyncio.run(list_request_sizes())
    assert len(sizes) == 3
    assert 1_000_000 < max(sizes) < EVENT_HUBS_MAX_REQUEST_BYTES


def test_idle_connections_close_before_event_hubs_drops_them():
    assert build_connection_options(Settings())["connections_max_idle_ms"] < EVENT_HUBS_IDLE_TIMEOUT_MS


def test_consumer_stops_while_a_fetch_is_in_its_retry_backoff():
    async def stop_consumer():
        consumer = create_consumer(Settings())
        consumer._client.close = AsyncMock()
        consumer._fetcher = fetcher.Fetcher(consumer._client, consumer._subscription)
        await asyncio.sleep(0)
        consumer._fetcher._pending_tasks.add(asyncio.create_task(asyncio.sleep(60)))
        await consumer.stop()
        consumer._client.close.assert_awaited_once()

    asyncio.run(stop_consumer())
