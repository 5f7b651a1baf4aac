"""Corrections to aiokafka's connections, consumer, producer and OAUTHBEARER exchange, which need its private API."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Set
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition, conn
from aiokafka.consumer import fetcher

from stream_app.kafka.record_batches import RecordBatchReader

CLOSE_TIMEOUT_SECONDS = 0.5
MAX_POLL_BYTES = 4 << 20
REQUEST_OVERHEAD_BYTES = 1024  # a produce request's header, transactional ID and first topic name
_PARTITION_OVERHEAD_BYTES = 16  # in a produce request, besides the topic name
_OBJECT_OVERHEAD_BYTES = 128  # the memory of an empty record or header


@dataclass
class _PollBudget:
    remaining_bytes: int = MAX_POLL_BYTES


_poll_budget = ContextVar[_PollBudget]("poll_budget")


def patch_aiokafka() -> None:
    """Replace the classes that aiokafka instantiates internally, for all clients. Repeated calls have no effect."""
    fetcher.MemoryRecords = RecordBatchReader
    fetcher.PartitionRecords = _PartitionRecords
    fetcher.FetchResult = _FetchResult
    conn.AIOKafkaConnection = _Connection
    conn.OAuthAuthenticator = _OAuthAuthenticator


class BoundedConsumer(AIOKafkaConsumer):
    """A consumer whose `getmany` stops at the record that brings its decompressed size to `MAX_POLL_BYTES`."""

    async def stop(self) -> None:
        """Stop the consumer and close its connections, even if a fetch is in its retry backoff."""
        try:
            await super().stop()
        except asyncio.CancelledError:  # aiokafka propagates the cancellation of its own fetch tasks
            await self._client.close()
            task = asyncio.current_task()
            if task and task.cancelling():
                raise

    async def getmany(self, *partitions: TopicPartition, **options: Any) -> dict[TopicPartition, list[ConsumerRecord]]:
        """Return fetched records. Raise `RuntimeError` if the fetch task has ended, since no record can follow."""
        fetch_task = self._fetcher.error_future
        if fetch_task.done() and not self._closed:
            raise RuntimeError("aiokafka's fetch task has ended") from fetch_task.exception()
        with _poll_budget.set(_PollBudget()):
            return await super().getmany(*partitions, **options)


class BoundedProducer(AIOKafkaProducer):
    """A producer that limits its requests to `max_request_size`, which aiokafka applies only to single records.

    A batch over the limit is sent alone.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._drain_batches = self._message_accumulator.drain_by_nodes
        self._message_accumulator.drain_by_nodes = self._drain_within_limit

    def _drain_within_limit(self, ignore_nodes: Set[int], muted_partitions: Set[TopicPartition]) -> Any:
        """Select the batches of each broker's next request. The sender calls this again when a request completes."""
        max_bytes = self._max_request_size - REQUEST_OVERHEAD_BYTES
        request_bytes = Counter[int | None]()  # by broker
        deferred_partitions = set()
        for topic_partition, batches in self._message_accumulator._batches.items():
            if topic_partition in muted_partitions:
                continue
            leader = self._metadata.leader_for_partition(topic_partition)
            size = batches[0]._builder.size() + len(topic_partition.topic) + _PARTITION_OVERHEAD_BYTES
            if request_bytes[leader] and request_bytes[leader] + size > max_bytes:
                deferred_partitions.add(topic_partition)
            else:
                request_bytes[leader] += size
        return self._drain_batches(ignore_nodes, muted_partitions | deferred_partitions)


class _Connection(conn.AIOKafkaConnection):
    def close(self, reason: int | None = None, exc: BaseException | None = None) -> Any:
        """Close the connection, and abort it after `CLOSE_TIMEOUT_SECONDS`. Return a future of its end.

        Kafka never answers a TLS close_notify that it reads together with a request (`SslTransportLayer.read`), and the
        event loop waits 30 seconds for that answer. No request is still awaited, so aborting loses nothing.
        """
        if self._writer is not None:
            abort_handle = self._loop.call_later(CLOSE_TIMEOUT_SECONDS, self._writer.transport.abort)
            self._closed_fut.add_done_callback(lambda _: abort_handle.cancel())
        return super().close(reason, exc)


class _PartitionRecords(fetcher.PartitionRecords):
    def __iter__(self) -> Iterator[ConsumerRecord]:
        return self._records_iterator  # faster than the base class's `__next__`

    def _unpack_records(self) -> Iterator[ConsumerRecord]:
        while True:
            try:
                yield from super()._unpack_records()  # skips the records that it has already yielded
                return
            except UnicodeDecodeError:
                self._records.retry_batch()


class _FetchResult(fetcher.FetchResult):
    def getall(self, max_records: int | None = None) -> list[ConsumerRecord]:
        budget = _poll_budget.get(None)
        if budget is None:  # not a `BoundedConsumer`
            return super().getall(max_records)
        if budget.remaining_bytes <= 0 or not self.check_assignment(self._topic_partition) or not self.has_more():
            return []
        records = []
        remaining_bytes = budget.remaining_bytes
        is_exhausted = False
        for record in self._partition_records:
            records.append(record)
            remaining_bytes -= _OBJECT_OVERHEAD_BYTES + record.serialized_key_size + record.serialized_value_size
            for name, value in record.headers:
                remaining_bytes -= _OBJECT_OVERHEAD_BYTES + len(name) + len(value or b"")
            if remaining_bytes <= 0 or len(records) == max_records:
                break
        else:
            is_exhausted = True
        budget.remaining_bytes = remaining_bytes
        self._update_position()
        if is_exhausted:
            self._partition_records: Any = None
        return records


class _OAuthAuthenticator(conn.OAuthAuthenticator):
    async def step(self, payload: bytes | None) -> tuple[bytes, bool] | None:
        """Acknowledge an error challenge (RFC 7628, section 3.2.3), so that the broker reports the failed login.

        The base class treats the challenge as success.
        """
        return (b"\x01", True) if payload else await super().step(payload)
