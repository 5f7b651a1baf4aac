"""`turnstream forget`."""

import asyncio
import time
from collections.abc import Sequence
from math import inf

import click
import msgspec
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import CoordinatorLoadInProgressError, GroupCoordinatorNotAvailableError

from models.errors import TurnstreamError
from stream_app.concurrency import get_time_ms
from stream_app.kafka.admin import count_group_members, get_topic_config, list_partitions
from stream_app.kafka.clients import DEFAULT_MAX_MESSAGE_BYTES, create_admin_client, create_producer, open_client
from stream_app.kafka.internal_topics import describe_control_topic, ensure_internal_topic, find_cleanup_policy_error
from stream_app.kafka.log_reader import LogReader, open_log_reader
from stream_app.pipeline.deletion import (
    DELETION_REQUEST_FORMAT_VERSION,
    DeletionRequest,
    DeletionRequestLog,
    TopicCutoff,
)
from stream_app.settings import Settings
from stream_app.state.checkpoint import parse_offset_commit

DELETION_TIMEOUT_SECONDS = 20  # in addition to the session timeout, after which a dead worker has left the group
POLL_INTERVAL_SECONDS = 0.2
_MS_PER_HOUR = 3_600_000


async def forget_conversation(conversation_id: str, settings: Settings) -> None:
    """Publish a deletion request, wait for the workers to apply it, and print each topic's retention time.

    Raises:
        TurnstreamError: Running workers did not apply the request, or it expires before the conversation's records.
    """
    async with (
        open_client(create_admin_client(settings), settings) as admin,
        open_log_reader(settings, "read_uncommitted") as reader,
        open_client(create_producer(settings, DEFAULT_MAX_MESSAGE_BYTES), settings) as producer,
    ):
        await ensure_internal_topic(admin, describe_control_topic(settings))
        request = await _build_request(conversation_id, settings, admin, reader)
        metadata = await producer.send_and_wait(
            settings.control_topic, value=msgspec.json.encode(request), key=conversation_id.encode(), partition=0
        )
        deletion_log = DeletionRequestLog(settings, admin, reader)
        keyed_partitions = await list_partitions(admin, settings.keyed_topic)
        if await _wait_for_workers(settings, admin, deletion_log, metadata.offset, keyed_partitions):
            click.echo("Redis holds no state for the conversation, and no restore or replay will rebuild it.")
        else:
            click.echo(
                "The request is stored, but the state is not deleted yet, because no worker is running. "
                "A worker deletes it before it labels another record."
            )
        await _report_retention(settings, admin)


async def _build_request(
    conversation_id: str, settings: Settings, admin: AIOKafkaAdminClient, reader: LogReader
) -> DeletionRequest:
    now_ms = get_time_ms()
    cutoffs = {}
    for topic in settings.read_topics:
        topic_partitions = await list_partitions(admin, topic)
        end_offsets = await reader.get_end_offsets(topic_partitions)
        cutoffs[topic] = TopicCutoff(
            {topic_partition.partition: offset for topic_partition, offset in end_offsets.items()},
            await reader.find_timestamp_bound(topic_partitions, now_ms),
        )
    return DeletionRequest(
        format_version=DELETION_REQUEST_FORMAT_VERSION,
        conversation_id=conversation_id,
        requested_at_ms=now_ms,
        keyed_end_offsets=cutoffs[settings.keyed_topic].end_offsets,
        cutoffs=cutoffs,
    )


async def _wait_for_workers(
    settings: Settings,
    admin: AIOKafkaAdminClient,
    deletion_log: DeletionRequestLog,
    request_offset: int,
    topic_partitions: Sequence[TopicPartition],
) -> bool:
    """Return True once every partition's commit includes the request, or False if the group has no members."""
    timeout_seconds = settings.session_seconds + DELETION_TIMEOUT_SECONDS
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        try:
            if not await count_group_members(admin, settings.group):
                return False
        except GroupCoordinatorNotAvailableError:
            return False
        except CoordinatorLoadInProgressError:
            pass
        commits = await admin.list_consumer_group_offsets(settings.group, partitions=list(topic_partitions))
        await deletion_log.read_to_end()
        applied_count = sum(
            1
            for commit in map(parse_offset_commit, commits.values())
            if commit and commit.checkpoint and deletion_log.is_applied(request_offset, commit.checkpoint)
        )
        if applied_count == len(topic_partitions):
            return True
        await asyncio.sleep(POLL_INTERVAL_SECONDS)
    raise TurnstreamError(
        f"the request is stored, but the workers of group {settings.group!r} did not apply it within "
        f"{timeout_seconds:g} seconds; check their logs and their access to {settings.control_topic}, then repeat it"
    )


async def _report_retention(settings: Settings, admin: AIOKafkaAdminClient) -> None:
    topics = [settings.input_topic, *settings.written_topics]
    retention_times = await get_topic_config(admin, [*topics, settings.control_topic], "retention.ms")
    click.echo("Kafka keeps the conversation's records until each topic's retention removes them:")
    for topic in sorted(topics):
        click.echo(f"  {topic}: {_format_retention(retention_times[topic])}")
    click.echo(f"  {settings.changelog_topic}: until its next compaction")

    if policy_error := await find_cleanup_policy_error(admin, settings.control_topic):
        source_topics = [*settings.read_topics, settings.dead_letter_topic]
        longest_retention_ms = max(_parse_retention(retention_times[topic]) for topic in source_topics)
        if _parse_retention(retention_times[settings.control_topic]) < longest_retention_ms:
            raise TurnstreamError(f"the request expires before the conversation's records do: {policy_error}")
        click.echo(f"warning: {policy_error}", err=True)


def _parse_retention(retention_ms: str | None) -> float:
    """Return a `retention.ms` value as a number. An unknown value is 0."""
    return inf if retention_ms and int(retention_ms) < 0 else int(retention_ms or 0)


def _format_retention(retention_ms: str | None) -> str:
    if retention_ms is None:
        return "unknown"
    hours = _parse_retention(retention_ms) / _MS_PER_HOUR
    return "unlimited" if hours == inf else f"{hours:g} hours"
