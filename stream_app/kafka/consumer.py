"""The worker's input consumer: polling, seeking and offsets."""

import asyncio
from collections.abc import Callable, Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import GroupCoordinatorNotAvailableError
from aiokafka.structs import OffsetAndMetadata

from stream_app.kafka.admin import list_partitions
from stream_app.kafka.clients import create_consumer
from stream_app.kafka.faust_adapter import Fetch, GroupConsumer
from stream_app.settings import Settings

HEARTBEAT_INTERVAL_MS = 500
METADATA_MAX_AGE_MS = 2000  # bounds how long added partitions stay unassigned
POLL_TIMEOUT_MS = 250  # an idle worker runs its periodic jobs after each empty fetch
SECOND_POLL_TIMEOUT_MS = 3
MIN_RECORDS_FOR_SECOND_POLL = 32  # in the previous fetch
MAX_BATCH_MULTIPLIER = 4


def create_group_client(settings: Settings) -> AIOKafkaConsumer:
    """Create the aiokafka consumer that joins the worker's consumer group."""
    return create_consumer(
        settings,
        group_id=settings.group,
        auto_offset_reset="none",  # only recovery sets the fetch position
        max_poll_records=settings.batch_records,
        session_timeout_ms=int(settings.session_seconds * 1000),
        heartbeat_interval_ms=HEARTBEAT_INTERVAL_MS,
        retry_backoff_ms=50,
        metadata_max_age_ms=METADATA_MAX_AGE_MS,
    )


def _count_records(fetch: Fetch) -> int:
    return sum(map(len, fetch.values()))


class InputConsumer:
    """Reads the assigned input partitions and commits the group's offsets.

    `get_model_count` returns the number of models among which the engine divides a batch.
    """

    def __init__(
        self,
        settings: Settings,
        group_consumer: GroupConsumer,
        admin: AIOKafkaAdminClient,
        get_model_count: Callable[[], int],
    ) -> None:
        self._get_model_count = get_model_count
        self._call_client = group_consumer.call_client
        self._admin = admin
        self._group = settings.group
        self._max_records = settings.batch_records
        self._previous_record_count = 0

    def is_backlog(self, fetch: Fetch) -> bool:
        """Return whether `fetch` holds at least a quarter of `batch_records`."""
        return 4 * _count_records(fetch) >= self._max_records

    def _get_poll_limit(self) -> int:
        """Return the maximum record count of a poll. Each model has a fixed cost per batch, so it grows with them."""
        return self._max_records * min(self._get_model_count(), MAX_BATCH_MULTIPLIER)

    async def poll_records(self) -> Fetch:
        """Return the next records, or an empty fetch after `POLL_TIMEOUT_MS`.

        Under load, the client's buffer is one batch old and the broker holds as many newer records. A second short
        poll adds those to the same batch.
        """

        async def poll_client(client: AIOKafkaConsumer) -> Fetch:
            fetch: Fetch = await client.getmany(timeout_ms=POLL_TIMEOUT_MS, max_records=self._get_poll_limit())
            if fetch and self._previous_record_count >= MIN_RECORDS_FOR_SECOND_POLL and not self.is_backlog(fetch):
                capacity = self._max_records - _count_records(fetch)
                second_fetch = await client.getmany(timeout_ms=SECOND_POLL_TIMEOUT_MS, max_records=capacity)
                for topic_partition, records in second_fetch.items():
                    fetch.setdefault(topic_partition, []).extend(records)
            self._previous_record_count = _count_records(fetch)
            return fetch

        return await self._call_client(poll_client)

    async def poll_buffered(self, topic_partitions: list[TopicPartition]) -> Fetch:
        """Return the records of `topic_partitions` that the client has buffered, without waiting."""
        return await self._call_client(
            lambda client: client.getmany(*topic_partitions, max_records=self._get_poll_limit())
        )

    async def seek(self, topic_partition: TopicPartition, offset: int) -> None:
        """Set the fetch position of `topic_partition`."""

        async def seek_client(client: AIOKafkaConsumer) -> None:
            client.seek(topic_partition, offset)

        await self._call_client(seek_client)

    async def get_position(self, topic_partition: TopicPartition) -> int:
        """Return the offset of the next record to fetch."""
        return await self._call_client(lambda client: client.position(topic_partition))

    async def get_offset_ranges(self, topic_partitions: list[TopicPartition]) -> dict[TopicPartition, range]:
        """Return each partition's offsets, from the log start offset to the last stable offset."""
        start_offsets, end_offsets = await self._call_client(
            lambda client: asyncio.gather(
                client.beginning_offsets(topic_partitions), client.end_offsets(topic_partitions)
            )
        )
        return {
            topic_partition: range(start_offsets[topic_partition], end_offsets[topic_partition])
            for topic_partition in topic_partitions
        }

    async def get_end_offsets(self, topic_partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        """Return each partition's last stable offset."""
        return await self._call_client(lambda client: client.end_offsets(topic_partitions))

    async def count_partitions(self, topic: str) -> int:
        """Return the number of partitions of `topic`."""
        return len(await list_partitions(self._admin, topic))

    async def get_offset_commits(
        self, topic_partitions: list[TopicPartition]
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        """Return the group's committed offsets. The offset is -1 for a partition without a commit."""
        commits = await self._admin.list_consumer_group_offsets(self._group, partitions=topic_partitions)
        if commits.keys() != set(topic_partitions):  # aiokafka reports a group-level error by omitting partitions
            raise GroupCoordinatorNotAvailableError(self._group)
        return commits

    async def commit_offsets(self, commits: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        """Commit offsets and their metadata for the group."""
        await self._call_client(lambda client: client.commit(commits))
