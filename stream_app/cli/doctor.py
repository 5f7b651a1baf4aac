"""`turnstream doctor`. It creates no topic and produces no record."""

import secrets
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Literal, NamedTuple

import click
from aiokafka import ConsumerRecord, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from models.errors import TurnstreamError
from models.inference.state import ConversationState
from models.mapping.decoder import SkippedRecordStats
from stream_app.cli.common import format_count
from stream_app.kafka.admin import (
    check_write_access,
    count_group_members,
    get_max_message_bytes,
    list_partitions,
    topic_exists,
)
from stream_app.kafka.clients import (
    MIN_MESSAGE_BYTES,
    create_admin_client,
    create_consumer,
    create_producer,
    open_client,
    read_offset_range,
)
from stream_app.kafka.internal_topics import (
    InternalTopic,
    describe_changelog_topic,
    describe_control_topic,
    find_cleanup_policy_error,
    format_partition_error,
    verify_access,
)
from stream_app.pipeline.deserializer import DecodedBatch, RecordDeserializer
from stream_app.pipeline.key_validation import REMEDIATION_HINT
from stream_app.pipeline.model_manager import ModelManager
from stream_app.settings import Settings
from stream_app.state.checkpoint import Checkpoint, StateUpdate
from stream_app.state.connection import REDIS_ERRORS, open_redis
from stream_app.state.keys import build_partition_keys, build_placement_key
from stream_app.state.placement import Claim, PlacementIndex
from stream_app.state.store import RedisStateStore

SAMPLE_RECORDS_PER_PARTITION = 100
MAX_REPORTED_ERRORS = 3
ACL_HINT = "docs/operations.md lists the required ACLs"

type Severity = Literal["ok", "warning", "problem"]


class Finding(NamedTuple):
    """The result of one check. Only a `problem` makes the command fail."""

    severity: Severity
    message: str


async def run_diagnostics(settings: Settings) -> None:
    """Print the findings of every check, and raise `TurnstreamError` if any is a problem."""
    problem_count = 0
    for check in (_check_kafka, _check_redis, _check_deserializer, _check_model):
        async for finding in _catch_errors(check(settings)):
            click.echo(f"{finding.severity:8}{finding.message}")
            if finding.severity == "problem":
                problem_count += 1
    if problem_count:
        raise TurnstreamError(f"{format_count(problem_count, 'check')} failed")


async def _catch_errors(findings: AsyncIterator[Finding]) -> AsyncIterator[Finding]:
    """Yield `findings`, and convert an error to a final finding so that the remaining checks run."""
    try:
        async for finding in findings:
            yield finding
    except TurnstreamError as error:
        yield Finding("problem", str(error))
    except (errors.KafkaError, *REDIS_ERRORS) as error:
        yield Finding("problem", f"{type(error).__name__}: {str(error)[:200]}; {ACL_HINT}")


async def _check_kafka(settings: Settings) -> AsyncIterator[Finding]:
    async with open_client(create_admin_client(settings), settings) as admin:
        yield Finding("ok", f"Kafka is reachable at {settings.broker}")
        visible_topics = set(await admin.list_topics())
        for topic in sorted({settings.input_topic, *settings.written_topics} - visible_topics):
            yield Finding(
                "warning", f"topic {topic} is missing or not visible; create it, unless the worker is authorized to"
            )
        if written_topics := sorted(visible_topics.intersection(settings.written_topics)):
            async for finding in _catch_errors(_check_output_topics(settings, admin, written_topics)):
                yield finding
        if settings.input_topic in visible_topics:
            async for finding in _catch_errors(_check_input_topic(settings, admin)):
                yield finding
        partition_count = settings.partitions
        if settings.keyed_topic in visible_topics:
            partition_count = len(await list_partitions(admin, settings.keyed_topic))
        for internal_topic in (describe_changelog_topic(settings, partition_count), describe_control_topic(settings)):
            async for finding in _catch_errors(_check_internal_topic(settings, admin, internal_topic)):
                yield finding
        yield await _check_consumer_group(admin, settings.group)
        if settings.delivery == "exactly_once" or settings.rekey:
            producer = create_producer(settings, MIN_MESSAGE_BYTES, f"{settings.group}-doctor")
            async with open_client(producer, settings):
                yield Finding("ok", "transactions are available")


async def _check_internal_topic(
    settings: Settings, admin: AIOKafkaAdminClient, topic: InternalTopic
) -> AsyncIterator[Finding]:
    await verify_access(settings, topic)
    if not await topic_exists(admin, topic.name):
        yield Finding(
            "warning", f"topic {topic.name} is missing; unless the worker may create it, {topic.format_requirements()}"
        )
        return
    yield Finding("ok", f"topic {topic.name} is accessible")
    partition_count = len(await list_partitions(admin, topic.name))
    if partition_count < topic.partition_count:
        yield Finding("warning", f"{format_partition_error(topic, partition_count)}, unless the worker may alter it")
    if message := await find_cleanup_policy_error(admin, topic.name):
        # A control topic with the default retention, as release 0.2 created it, lasts as long as a default input.
        yield Finding("problem" if topic.is_written_by_worker else "warning", message)


async def _check_consumer_group(admin: AIOKafkaAdminClient, group: str) -> Finding:
    try:
        member_count = await count_group_members(admin, group)
    except errors.GroupAuthorizationFailedError:
        return Finding("problem", f"not authorized to use consumer group {group!r}; {ACL_HINT}")
    except errors.GroupCoordinatorNotAvailableError:
        return Finding("warning", "the broker has no group coordinator yet, which is normal before its first consumer")
    return Finding("ok", f"consumer group {group!r} has {format_count(member_count, 'active member')}")


async def _check_output_topics(
    settings: Settings, admin: AIOKafkaAdminClient, topics: list[str]
) -> AsyncIterator[Finding]:
    max_bytes = await get_max_message_bytes(admin, topics)
    if max_bytes < MIN_MESSAGE_BYTES:
        yield Finding("problem", f"an output topic has max.message.bytes={max_bytes}; raise it to {MIN_MESSAGE_BYTES}")
    for topic, is_authorized in (await check_write_access(settings, topics)).items():
        if is_authorized:
            yield Finding("ok", f"topic {topic} is writable")
        else:
            yield Finding("problem", f"not authorized to write to topic {topic}; {ACL_HINT}")


async def _check_input_topic(settings: Settings, admin: AIOKafkaAdminClient) -> AsyncIterator[Finding]:
    topic_partitions = await list_partitions(admin, settings.input_topic)
    samples = await _sample_recent_records(settings, topic_partitions)
    deserializer = RecordDeserializer(settings)
    batches = [await deserializer.deserialize_batch(records) for records in samples]
    for finding in _check_decoding(settings, batches):
        yield finding
    if len(topic_partitions) > 1 and not settings.rekey:
        for finding in _check_keys(batches):
            yield finding


async def _sample_recent_records(
    settings: Settings, topic_partitions: list[TopicPartition]
) -> list[list[ConsumerRecord]]:
    """Return the last records of each partition."""
    samples: dict[int, list[ConsumerRecord]] = {partition: [] for _, partition in topic_partitions}
    async with open_client(create_consumer(settings), settings) as consumer:
        first_offsets = await consumer.beginning_offsets(topic_partitions)
        end_offsets = await consumer.end_offsets(topic_partitions)
        start_offsets = {
            topic_partition: max(first_offsets[topic_partition], end_offset - SAMPLE_RECORDS_PER_PARTITION)
            for topic_partition, end_offset in end_offsets.items()
        }
        async for record in read_offset_range(consumer, start_offsets, end_offsets):
            samples[record.partition].append(record)
    return list(samples.values())


def _check_decoding(settings: Settings, partition_batches: Sequence[DecodedBatch]) -> Iterator[Finding]:
    utterances = [utterance for batch in partition_batches for utterance in batch.utterances]
    skipped = SkippedRecordStats(value for batch in partition_batches for value in batch.skipped_values)
    if skipped.count and all(utterance.text is None for utterance in utterances):
        yield Finding("problem", skipped.format_message(str(settings.mapping)))
    yield Finding(
        "ok",
        f"{settings.input_topic} has {len(partition_batches)} partitions; {len(utterances)} recent records are valid",
    )
    error_counts = Counter(str(rejected.error) for batch in partition_batches for rejected in batch.rejected_records)
    for message, count in error_counts.most_common(MAX_REPORTED_ERRORS):
        severity: Severity = "problem" if count > len(utterances) else "warning"
        yield Finding(severity, f"{format_count(count, 'invalid record')}: {message}; fix the producer or the mapping")


def _check_keys(partition_batches: Sequence[DecodedBatch]) -> Iterator[Finding]:
    unkeyed_count = sum(1 for batch in partition_batches for item in batch.key_mismatches if not item.record.key)
    partition_counts = Counter[str]()  # by conversation ID
    for batch in partition_batches:
        partition_counts.update({utterance.conversation_id for utterance in batch.utterances})
    split_count = sum(1 for partition_count in partition_counts.values() if partition_count > 1)
    if unkeyed_count:
        yield Finding("problem", f"{format_count(unkeyed_count, 'record')} without a key; {REMEDIATION_HINT}")
    elif split_count:
        yield Finding(
            "problem", f"{format_count(split_count, 'conversation')} on several partitions; {REMEDIATION_HINT}"
        )


async def _check_redis(settings: Settings) -> AsyncIterator[Finding]:
    async with open_redis(settings) as redis:
        await _run_store_commands(redis, settings.group)
        yield Finding("ok", "Redis is reachable, and allows the worker's commands")
        try:
            info = await redis.info()
        except ResponseError:
            yield Finding("warning", "INFO is not allowed; check manually that maxmemory-policy is noeviction")
            return
        if info.get("maxmemory") and info.get("maxmemory_policy", "").startswith("allkeys-"):  # no key has a TTL
            yield Finding("problem", "Redis may evict state; set maxmemory-policy to noeviction")
        if not info.get("aof_enabled"):
            yield Finding("warning", "a Redis restart forces a restore from Kafka; set appendonly to yes")


async def _run_store_commands(redis: Redis, group: str) -> None:
    """Run the state store's Redis commands on temporary keys."""
    topic = f"doctor-{secrets.token_hex(4)}"
    store = RedisStateStore(redis, build_partition_keys(group, topic, 0), cache_size=0)
    placement_key = build_placement_key(group, topic)
    placements = PlacementIndex(redis, placement_key)
    update = StateUpdate(
        Checkpoint(),
        conversations={"open": ConversationState(version="doctor"), "closed": ConversationState()},
        serialized_states={"open": b""},
        opened_ids=["open"],
        deleted_ids=["closed"],
    )
    await store.acquire_ownership()
    try:
        await store.commit_update(update, now_ms=0)
        await store.load_states(["closed"])
        await store.find_idle_ids(cutoff_ms=0, limit=1)
        await store.scan_open_ids(cursor=0, count=1)
        await placements.register_partition(0, store.scan_ids(), claim_count=0)
        await placements.claim_conversations([Claim("new", 0)], {0: 0}, partition_count=1)
    finally:
        await redis.unlink(*store.keys)
        await redis.unlink(placement_key)


async def _check_deserializer(settings: Settings) -> AsyncIterator[Finding]:
    deserializer = RecordDeserializer(settings)
    if deserializer.mapper:
        yield Finding("ok", f"the mapping {settings.mapping} is valid")
    if deserializer.schema_registry:
        await deserializer.schema_registry.check_connection()
        yield Finding("ok", "the schema registry is reachable")


async def _check_model(settings: Settings) -> AsyncIterator[Finding]:
    model_manager = ModelManager(settings)
    yield Finding("ok", f"version {model_manager.select_model('').version} loads and runs")
    if model_manager.unavailable_tenants:
        tenants = ", ".join(map(repr, sorted(model_manager.unavailable_tenants)))
        raise TurnstreamError(f"cannot load the current version of {tenants}; publish it again, or roll it back")
