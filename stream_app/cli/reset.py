"""`turnstream reset`."""

from datetime import datetime

import click
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import UnknownTopicOrPartitionError
from redis.asyncio import Redis

from models.errors import TurnstreamError
from stream_app.cli.common import format_count
from stream_app.kafka.admin import count_group_members, get_topic_error, list_partitions
from stream_app.kafka.clients import (
    MIN_MESSAGE_BYTES,
    create_admin_client,
    create_consumer,
    create_producer,
    open_client,
)
from stream_app.settings import Settings
from stream_app.state.changelog import COMMIT_KEY
from stream_app.state.checkpoint import (
    CONTEXT_RESET_FROM_NEXT_RECORD,
    NO_CONTEXT_RESET,
    Checkpoint,
    build_offset_commits,
)
from stream_app.state.connection import open_redis
from stream_app.state.keys import build_topic_pattern


async def reset_group(target: str, settings: Settings) -> None:
    """Delete the group's state, and commit the offsets of `target`: `earliest`, `latest` or an ISO 8601 time."""
    async with (
        open_redis(settings) as redis,
        open_client(create_admin_client(settings), settings) as admin,
        open_client(create_consumer(settings, group_id=settings.group), settings) as consumer,
    ):
        offsets = await _resolve_offsets(consumer, await list_partitions(admin, settings.input_topic), target)
        if settings.rekey:  # the input is forwarded again, so the records already in the keyed topic are skipped
            offsets |= await _resolve_offsets(consumer, await list_partitions(admin, settings.keyed_topic), "latest")
        if member_count := await count_group_members(admin, settings.group):
            raise TurnstreamError(
                f"consumer group {settings.group!r} has {format_count(member_count, 'active member')}; "
                "stop every worker first"
            )

        # State is deleted before the commit: if the command is interrupted in between, workers rebuild it.
        await _invalidate_changelog(admin, settings)
        await _delete_group_state(redis, settings)
        context_reset_until_ms = NO_CONTEXT_RESET if target == "earliest" else CONTEXT_RESET_FROM_NEXT_RECORD
        checkpoints = {
            topic_partition: Checkpoint(
                offset=offset, replay_start_offset=offset, context_reset_until_ms=context_reset_until_ms
            )
            for topic_partition, offset in offsets.items()
        }
        consumer.assign(list(offsets))
        await consumer.commit(build_offset_commits(checkpoints))
    for (topic, partition), offset in sorted(offsets.items()):
        click.echo(f"{topic}[{partition}] starts at offset {offset}")


async def _invalidate_changelog(admin: AIOKafkaAdminClient, settings: Settings) -> None:
    """Delete each partition's commit record. The next worker then deletes the states, instead of restoring them."""
    if await get_topic_error(admin, settings.changelog_topic) is UnknownTopicOrPartitionError:
        return
    async with open_client(create_producer(settings, MIN_MESSAGE_BYTES), settings) as producer:
        for topic, partition in await list_partitions(admin, settings.changelog_topic):
            await producer.send_and_wait(topic, key=COMMIT_KEY, value=None, partition=partition)


async def _delete_group_state(redis: Redis, settings: Settings) -> None:
    for topic in settings.read_topics:
        async for key in redis.scan_iter(build_topic_pattern(settings.group, topic), count=1000):
            await redis.unlink(key)


async def _resolve_offsets(
    consumer: AIOKafkaConsumer, topic_partitions: list[TopicPartition], target: str
) -> dict[TopicPartition, int]:
    if target == "earliest":
        return dict(await consumer.beginning_offsets(topic_partitions))
    offsets = dict(await consumer.end_offsets(topic_partitions))
    if target == "latest":
        return offsets
    matches = await consumer.offsets_for_times(dict.fromkeys(topic_partitions, _parse_timestamp_ms(target)))
    # A partition with no record at or after the time keeps its end offset.
    return offsets | {topic_partition: match.offset for topic_partition, match in matches.items() if match}


def _parse_timestamp_ms(target: str) -> int:
    try:
        time = datetime.fromisoformat(target)
    except ValueError:
        time = None
    if time is None or time.tzinfo is None:
        raise TurnstreamError(
            f"--to must be earliest, latest, or a time with a time zone, such as 2027-01-04T10:00Z, not {target!r}"
        )
    return max(0, int(time.timestamp() * 1000))
