"""The worker's producers: one shared idempotent producer, and one for each transactional input partition."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Iterable

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from aiokafka.structs import OffsetAndMetadata

from stream_app.concurrency import gather_all
from stream_app.kafka.admin import get_max_message_bytes
from stream_app.kafka.clients import DEFAULT_MAX_MESSAGE_BYTES, MIN_MESSAGE_BYTES, create_producer, limit_batch_bytes
from stream_app.kafka.producer import ProducerRecord, produce_records
from stream_app.settings import Settings

STOP_TIMEOUT_SECONDS = 2

type _ProducerKey = TopicPartition | None  # the input partition of a transactional producer, or _SHARED
_SHARED = None


class ProducerPool:
    """Produces the output of input partitions. Call `restart_producers` for a partition before producing for it."""

    def __init__(self, settings: Settings, admin: AIOKafkaAdminClient) -> None:
        self._settings = settings
        self._admin = admin
        self._producers: dict[_ProducerKey, AIOKafkaProducer] = {}
        self._max_message_bytes = DEFAULT_MAX_MESSAGE_BYTES

    def get_max_message_bytes(self) -> int:
        """Return the smallest `max.message.bytes` of the output topics, as of the last `restart_producers`."""
        return self._max_message_bytes

    def is_transactional(self, topic_partition: TopicPartition) -> bool:
        """Return whether the output of `topic_partition` is produced in transactions."""
        # Rekeying is always transactional, because a duplicate in the keyed topic would advance a conversation twice.
        return self._settings.delivery == "exactly_once" or topic_partition.topic != self._settings.keyed_topic

    async def restart_producers(self, topic_partitions: Iterable[TopicPartition]) -> None:
        """Replace the producers of `topic_partitions`, because a producer is unusable after a failure.

        Starting a transactional producer fences the previous owner's producer and resolves its open transaction.
        """
        topics = [*self._settings.written_topics, self._settings.changelog_topic]
        topic_limit = await get_max_message_bytes(self._admin, topics)
        self._max_message_bytes = max(limit_batch_bytes(self._settings, topic_limit), MIN_MESSAGE_BYTES)
        keys = {
            topic_partition if self.is_transactional(topic_partition) else _SHARED
            for topic_partition in topic_partitions
        }
        await gather_all(map(self._restart_producer, keys))

    async def produce_shared(self, records: Iterable[ProducerRecord]) -> None:
        """Produce `records` without a transaction, and wait for all acknowledgements."""
        await produce_records(self._producers[_SHARED], records)

    @contextlib.asynccontextmanager
    async def use_producer(self, topic_partition: TopicPartition) -> AsyncIterator[AIOKafkaProducer]:
        """Yield the producer of the input partition `topic_partition`, inside a transaction if it is transactional.

        After an exception the transaction stays open, until `restart_producers` aborts it.
        """
        if not self.is_transactional(topic_partition):
            yield self._producers[_SHARED]
            return
        producer = self._producers[topic_partition]
        await producer.begin_transaction()
        yield producer
        await producer.commit_transaction()

    async def produce_transactional(
        self, topic_partition: TopicPartition, records: Iterable[ProducerRecord], commit: OffsetAndMetadata
    ) -> None:
        """Add `records` and the offset of `topic_partition` to the transaction that `use_producer` has begun."""
        producer = self._producers[topic_partition]
        await gather_all(
            [
                produce_records(producer, records),
                producer.send_offsets_to_transaction({topic_partition: commit}, self._settings.group),
            ]
        )

    async def close_unassigned_producers(self, assignment: Collection[TopicPartition]) -> None:
        """Stop the transactional producers of partitions that are not in `assignment`."""
        await gather_all(map(self._stop_producer, self._producers.keys() - {_SHARED, *assignment}))

    async def close(self) -> None:
        """Stop all producers."""
        await gather_all(map(self._stop_producer, list(self._producers)))

    async def _restart_producer(self, key: _ProducerKey) -> None:
        await self._stop_producer(key)
        transactional_id = None if key is None else f"{self._settings.group}-{key.topic}-{key.partition}"
        producer = create_producer(self._settings, self._max_message_bytes, transactional_id)
        self._producers[key] = producer
        await producer.start()

    async def _stop_producer(self, key: _ProducerKey) -> None:
        producer = self._producers.pop(key, None)
        if producer is not None:
            with contextlib.suppress(KafkaError, TimeoutError):
                await asyncio.wait_for(producer.stop(), STOP_TIMEOUT_SECONDS)
            await producer.client.close()
