"""Conversation deletion requests. They are stored in the control topic, so that they survive the loss of Redis."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import TopicAuthorizationFailedError, UnknownTopicOrPartitionError
from msgspec.structs import replace

from models.errors import TurnstreamError
from models.inference.state import deserialize_state
from models.io.versioned_json import check_format_version, decode_json
from models.records.utterance import Utterance
from stream_app.kafka.admin import get_topic_error
from stream_app.kafka.log_reader import LogReader
from stream_app.pipeline.origins import RecordPosition, parse_event_id
from stream_app.pipeline.partition import PartitionContext
from stream_app.settings import Settings
from stream_app.state.checkpoint import NO_DELETION_REQUEST, Checkpoint, StateUpdate
from stream_app.state.keys import METADATA_PREFIX

logger = logging.getLogger(__name__)

DELETION_REQUEST_FORMAT_VERSION = 2
FORMAT_1_MAX_CLOCK_SKEW_MS = 300_000
RESENT_KEY_PREFIX = METADATA_PREFIX + b"resent:"  # of the control records of `dead-letters resend`


class TopicCutoff(msgspec.Struct, frozen=True):
    """The records that a topic held at one time.

    Attributes:
        end_offsets: The end offset of each partition.
        max_timestamp_ms: No record had a later timestamp. This exempts the records of a topic that is recreated.
    """

    end_offsets: dict[int, int]
    max_timestamp_ms: int

    def covers_record(self, position: RecordPosition) -> bool:
        """Return whether the topic held the record at `position`."""
        is_before_end = position.offset < self.end_offsets.get(position.partition, 0)
        return is_before_end and position.timestamp_ms <= self.max_timestamp_ms


class DeletionRequest(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A request to delete a conversation's state and to skip its existing records.

    Attributes:
        format_version: The stored format.
        conversation_id: The conversation to delete.
        requested_at_ms: The request time.
        keyed_end_offsets: The end offset of each partition of the keyed topic at the request time.
        cutoffs: The existing records of the input topic and the keyed topic, by topic. Empty in format 1.
    """

    format_version: int = msgspec.field(name="format")
    conversation_id: str
    requested_at_ms: int = msgspec.field(name="time")
    keyed_end_offsets: dict[int, int] = msgspec.field(name="before")
    cutoffs: dict[str, TopicCutoff] = {}

    def covers_record(self, position: RecordPosition, keyed_topic: str) -> bool:
        """Return whether the record at `position` existed at the request time."""
        cutoff = self.cutoffs.get(position.topic)
        if cutoff is None and not self.cutoffs and position.topic == keyed_topic:
            cutoff = TopicCutoff(self.keyed_end_offsets, self.requested_at_ms + FORMAT_1_MAX_CLOCK_SKEW_MS)
        return cutoff.covers_record(position) if cutoff else position.timestamp_ms <= self.requested_at_ms


class _RequestPosition(NamedTuple):
    """Identifies a request. The time distinguishes it from one at the same offset of a recreated control topic."""

    offset: int
    requested_at_ms: int


_LOG_START = _RequestPosition(NO_DELETION_REQUEST, 0)


def decode_deletion_request(data: bytes, source: str) -> DeletionRequest:
    """Decode a deletion request. `source` names its location in error messages."""
    check_format_version(data, DELETION_REQUEST_FORMAT_VERSION, source)
    return decode_json(data, DeletionRequest, source)


class DeletionRequestLog:
    """An in-memory view of the control topic's deletion requests."""

    def __init__(self, settings: Settings, admin: AIOKafkaAdminClient, reader: LogReader) -> None:
        self._topic_partition = TopicPartition(settings.control_topic, 0)
        self._keyed_topic = settings.keyed_topic
        self._admin = admin
        self._reader = reader
        self._latest_requests: dict[str, DeletionRequest] = {}  # by conversation ID; outlives a recreated topic
        self._requests: dict[_RequestPosition, DeletionRequest] = {}  # in log order
        self._last_record: ConsumerRecord | None = None

    async def read_to_end(self) -> None:
        """Read the new requests, or all of them if the control topic was recreated."""
        error_type = await get_topic_error(self._admin, self._topic_partition.topic)
        if error_type is TopicAuthorizationFailedError:
            raise TopicAuthorizationFailedError(self._topic_partition.topic)
        if error_type is UnknownTopicOrPartitionError:
            return
        offsets = (await self._reader.get_offset_ranges([self._topic_partition]))[self._topic_partition]
        last_record = self._last_record
        if last_record and last_record.offset in offsets:
            records = await self._read_records(range(last_record.offset, offsets.stop))
            if records and _is_same_record(records[0], last_record):
                self.add_records(records[1:])
                return
        records = await self._read_records(offsets)
        self._requests = {}
        self._last_record = None
        self.add_records(records)

    def add_records(self, records: Sequence[ConsumerRecord]) -> None:
        """Add the control topic's next `records`. An invalid one is logged and skipped."""
        for record in records:
            self._last_record = record
            if record.value is None or (record.key or b"").startswith(RESENT_KEY_PREFIX):
                continue
            try:
                request = decode_deletion_request(record.value, f"record {record.offset} of {record.topic}")
            except TurnstreamError as error:
                logger.error("%s", error)
                continue
            self._requests[_RequestPosition(record.offset, request.requested_at_ms)] = request
            self._latest_requests[request.conversation_id] = request

    def exclude_deleted_utterances(self, utterances: list[Utterance]) -> list[Utterance]:
        """Return the `utterances` whose source records no request covers."""
        requests = self._latest_requests
        if not requests:
            return utterances
        return [
            utterance
            for utterance in utterances
            if utterance.conversation_id not in requests
            or not self.is_deleted(utterance.conversation_id, parse_event_id(utterance.event_id))
        ]

    def is_deleted(self, conversation_id: str, position: RecordPosition) -> bool:
        """Return whether a request for `conversation_id` covers the record at `position`."""
        request = self._latest_requests.get(conversation_id)
        return request is not None and request.covers_record(position, self._keyed_topic)

    def is_applied(self, request_offset: int, checkpoint: Checkpoint) -> bool:
        """Return whether `checkpoint` includes the request at `request_offset`."""
        position = _get_position(checkpoint)
        return position in self._requests and position.offset >= request_offset

    def has_unapplied_requests(self, partition: PartitionContext) -> bool:
        """Return whether `partition` holds states and its checkpoint does not include the last request."""
        if not self._requests or partition.topic_partition.topic != self._keyed_topic:
            return False
        return _get_position(partition.checkpoint) != next(reversed(self._requests))

    async def build_deletion_updates(
        self, partitions: Sequence[PartitionContext]
    ) -> dict[PartitionContext, StateUpdate]:
        """Return the update that applies the new requests, for each partition that has any."""
        return {
            partition: await self._build_deletion_update(partition)
            for partition in partitions
            if self.has_unapplied_requests(partition)
        }

    async def _build_deletion_update(self, partition: PartitionContext) -> StateUpdate:
        applied = _get_position(partition.checkpoint)
        last = next(reversed(self._requests))
        is_known_position = applied == _LOG_START or applied in self._requests
        requests = {
            request.conversation_id: request
            for position, request in self._requests.items()
            if not is_known_position or position.offset > applied.offset
        }
        serialized_states = await partition.store.load_states(requests)
        deleted_ids = []
        for conversation_id, request in requests.items():
            if conversation_id in serialized_states:
                # A checkpoint of format 1 has no request time.
                is_new_request = is_known_position or 0 < applied.requested_at_ms < request.requested_at_ms
                if is_new_request or _predates_request(serialized_states[conversation_id], partition.index, request):
                    deleted_ids.append(conversation_id)
        checkpoint = replace(
            partition.checkpoint,
            batch_number=partition.next_batch_number,
            deletion_request_offset=last.offset,
            deletion_request_time_ms=last.requested_at_ms,
        )
        return StateUpdate(checkpoint, deleted_ids=deleted_ids)

    async def _read_records(self, offsets: range) -> list[ConsumerRecord]:
        fetches = self._reader.read_ranges({self._topic_partition: offsets})
        return [record async for _, records in fetches for record in records]


def _get_position(checkpoint: Checkpoint) -> _RequestPosition:
    return _RequestPosition(checkpoint.deletion_request_offset, checkpoint.deletion_request_time_ms)


def _is_same_record(first: ConsumerRecord, second: ConsumerRecord) -> bool:
    return (first.offset, first.timestamp, first.value) == (second.offset, second.timestamp, second.value)


def _predates_request(serialized_state: bytes, partition: int, request: DeletionRequest) -> bool:
    """Return False if the state belongs to a new conversation with the same ID, which started after `request`."""
    state = deserialize_state(serialized_state)
    return state is None or state.first_offset < request.keyed_end_offsets.get(partition, 0)
