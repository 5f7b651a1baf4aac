"""`turnstream dead-letters`."""

from base64 import b64decode
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import NamedTuple

import click
import orjson
from aiokafka import AIOKafkaProducer, ConsumerRecord, TopicPartition
from redis.asyncio import Redis

from models.records.events import DeadLetter
from stream_app.kafka.admin import list_partitions
from stream_app.kafka.clients import (
    DEFAULT_MAX_MESSAGE_BYTES,
    create_admin_client,
    create_consumer,
    create_producer,
    open_client,
    read_offset_range,
)
from stream_app.kafka.internal_topics import describe_control_topic, ensure_internal_topic
from stream_app.kafka.log_reader import LogReader, open_log_reader
from stream_app.kafka.schema_id import KEY_HEADER_NAME
from stream_app.pipeline.deletion import RESENT_KEY_PREFIX, DeletionRequestLog
from stream_app.pipeline.deserializer import RecordDeserializer
from stream_app.pipeline.origins import parse_event_id
from stream_app.settings import Settings
from stream_app.state.connection import open_redis
from stream_app.state.keys import build_placement_key, build_resent_key
from stream_app.state.placement import PlacementIndex


class _StoredDeadLetter(NamedTuple):
    event: DeadLetter
    original: ConsumerRecord  # with the topic, key and value of the rejected record


async def list_dead_letters(settings: Settings) -> None:
    """Print the dead letters as JSON Lines, with the original value decoded as text in `value`."""
    async for event, original in _read_dead_letters(settings):
        click.echo(orjson.dumps({**event, "value": original.value.decode(errors="replace")}))


async def resend_dead_letters(settings: Settings) -> None:
    """Produce the dead letters that are now valid to their conversations' partitions, each once across runs."""
    outcome_counts = Counter[str]()
    async with (
        open_redis(settings) as redis,
        open_client(create_admin_client(settings), settings) as admin,
        open_log_reader(settings, "read_uncommitted") as reader,
        open_client(create_producer(settings, DEFAULT_MAX_MESSAGE_BYTES), settings) as producer,
    ):
        await ensure_internal_topic(admin, describe_control_topic(settings))
        deletion_log = DeletionRequestLog(settings, admin, reader)
        await deletion_log.read_to_end()
        resent_log = _ResentLog(settings, producer)
        await resent_log.load(reader, redis)
        placements = PlacementIndex(redis, build_placement_key(settings.group, settings.keyed_topic))
        resender = _Resender(settings, producer, deletion_log, resent_log, placements)
        existing_ids = set()
        async for dead_letter in _read_dead_letters(settings):
            existing_ids.add(dead_letter.event["event_id"])
            outcome_counts[await resender.resend_dead_letter(dead_letter)] += 1
        await resent_log.remove_expired(existing_ids)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcome_counts.items()))
    click.echo(summary or "there are no dead letters")


class _ResentLog:
    """The event IDs of the resent dead letters, each a record in the control topic."""

    def __init__(self, settings: Settings, producer: AIOKafkaProducer) -> None:
        self.event_ids: set[str] = set()
        self._settings = settings
        self._producer = producer

    async def load(self, reader: LogReader, redis: Redis) -> None:
        """Read the control topic, and move the IDs that release 0.2 stored in Redis into it."""
        offset_ranges = await reader.get_offset_ranges([TopicPartition(self._settings.control_topic, 0)])
        async for _, records in reader.read_ranges(offset_ranges):
            for record in records:
                if (record.key or b"").startswith(RESENT_KEY_PREFIX):
                    event_id = record.key.removeprefix(RESENT_KEY_PREFIX).decode()
                    if record.value is None:
                        self.event_ids.discard(event_id)
                    else:
                        self.event_ids.add(event_id)
        legacy_key = build_resent_key(self._settings.group)
        async for member in redis.sscan_iter(legacy_key):
            await self.add(member.decode())
        await redis.unlink(legacy_key)

    async def add(self, event_id: str) -> None:
        """Record that the dead letter `event_id` has been resent."""
        await self._write_record(event_id, b"")
        self.event_ids.add(event_id)

    async def remove_expired(self, existing_ids: set[str]) -> None:
        """Delete the IDs of this group's topics that are not in `existing_ids`, the dead letters that Kafka retains."""
        for event_id in self.event_ids - existing_ids:
            if parse_event_id(event_id).topic in self._settings.read_topics:
                await self._write_record(event_id, None)

    async def _write_record(self, event_id: str, value: bytes | None) -> None:
        key = RESENT_KEY_PREFIX + event_id.encode()
        await self._producer.send_and_wait(self._settings.control_topic, key=key, value=value, partition=0)


class _Resender:
    """Decides whether and where to resend each dead letter."""

    def __init__(
        self,
        settings: Settings,
        producer: AIOKafkaProducer,
        deletion_log: DeletionRequestLog,
        resent_log: _ResentLog,
        placements: PlacementIndex,
    ) -> None:
        self._settings = settings
        self._producer = producer
        self._deletion_log = deletion_log
        self._resent_log = resent_log
        self._placements = placements
        self._deserializer = RecordDeserializer(settings)

    async def resend_dead_letter(self, dead_letter: _StoredDeadLetter) -> str:
        """Resend `dead_letter` if that is possible and needed, and return the outcome for the summary."""
        event, original = dead_letter
        if event["event_id"] in self._resent_log.event_ids:
            return "sent before"
        if event["truncated"]:
            return "still unreadable (truncated)"
        batch = await self._deserializer.deserialize_batch([original])
        if batch.rejected_records:
            return f"still unreadable ({batch.rejected_records[0].error.reason})"
        if not batch.utterances:
            return "skipped by the mapping"
        conversation_ids = list(dict.fromkeys(utterance.conversation_id for utterance in batch.utterances))
        position = parse_event_id(event["event_id"])
        if any(self._deletion_log.is_deleted(conversation_id, position) for conversation_id in conversation_ids):
            return "forgotten"

        partition = None  # the hash of the key
        if event["topic"] == self._settings.keyed_topic:
            owners = await self._placements.find_owners(conversation_ids)
            if len(owners) > 1:
                return "still unreadable (wrong_key)"  # only rekeying can split the record
            partition = owners.pop() if owners else None
        key = conversation_ids[0].encode()
        headers = list(self._deserializer.select_replay_headers(original))
        if self._deserializer.mapper and original.key:  # the mapping may derive the conversation ID from the key
            key = original.key
        else:
            headers = [header for header in headers if header[0] != KEY_HEADER_NAME]  # the new key has no schema
        await self._producer.send_and_wait(event["topic"], original.value, key, partition, headers=headers)
        await self._resent_log.add(event["event_id"])
        return "sent"


async def _read_dead_letters(settings: Settings) -> AsyncIterator[_StoredDeadLetter]:
    """Yield the dead letters of this group's topics up to the current end offsets, without duplicates."""
    async with (
        open_client(create_admin_client(settings), settings) as admin,
        open_client(create_consumer(settings), settings) as consumer,
    ):
        topic_partitions = await list_partitions(admin, settings.dead_letter_topic)
        start_offsets = await consumer.beginning_offsets(topic_partitions)
        end_offsets = await consumer.end_offsets(topic_partitions)
        seen_event_ids = set()
        async for record in read_offset_range(consumer, start_offsets, end_offsets):
            event: DeadLetter = orjson.loads(record.value)
            if event["topic"] in settings.read_topics and event["event_id"] not in seen_event_ids:
                seen_event_ids.add(event["event_id"])
                key = b64decode(event["key_base64"] or "")
                value = b64decode(event["value_base64"])
                yield _StoredDeadLetter(event, replace(record, topic=event["topic"], key=key, value=value))
