"""Deserialization of Kafka records into utterances."""

import logging
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson
from aiokafka import ConsumerRecord

from models.errors import InvalidRecordError
from models.mapping.decoder import RecordDecoder
from models.mapping.loader import load_mapper
from models.records.utterance import Headers, Utterance, parse_json_record, parse_tenant
from stream_app.kafka.producer import count_header_bytes
from stream_app.kafka.record_batches import MAX_BUFFER_BYTES, TRUNCATED_HEADER
from stream_app.kafka.schema_id import (
    KEY_HEADER_NAME,
    SCHEMA_ID_LENGTHS,
    VALUE_HEADER_NAME,
    FramedPayload,
    split_schema_id,
)
from stream_app.settings import Settings

logger = logging.getLogger(__name__)

MAPPED_HEADER = ("turnstream-mapped", b"1")  # marks a record to which `turnstream send` has applied a mapping
TENANT_HEADER_NAME = "turnstream-tenant"  # holds the tenant that a rekeyed record had in the input topic
HELD_HEADER_NAME = "turnstream-held"  # holds a held record's sequence number in each of its conversations
MAX_UTTERANCES_PER_RECORD = 10_000
MAX_EXPANDED_BYTES = 32 << 20  # the estimated output of one record, and of one batch before its last record
LABEL_OVERHEAD_BYTES = 512


class KeyMismatch(NamedTuple):
    """An utterance whose record key is not its conversation ID."""

    record: ConsumerRecord
    utterance: Utterance


class RejectedRecord(NamedTuple):
    """A record for the dead-letter topic."""

    record: ConsumerRecord
    error: InvalidRecordError


@dataclass
class DecodedBatch:
    """The result of deserializing a sequence of records."""

    utterances: list[Utterance] = field(default_factory=list)
    key_mismatches: list[KeyMismatch] = field(default_factory=list)
    rejected_records: list[RejectedRecord] = field(default_factory=list)
    skipped_values: list[Any] = field(default_factory=list)  # record values that the mapping did not match
    expanded_bytes: int = 0  # the estimated output of the records that have several utterances
    deferred_records: Sequence[ConsumerRecord] = ()  # the trailing records that were not deserialized

    def reject_records(self, rejected_records: Sequence[RejectedRecord]) -> None:
        """Add `rejected_records` and remove their utterances. The batch must come from one partition."""
        offsets = {rejected.record.offset for rejected in rejected_records}
        self.rejected_records += rejected_records
        self.utterances = [utterance for utterance in self.utterances if utterance.offset not in offsets]


def build_event_id(record: ConsumerRecord) -> str:
    """Return the event ID of `record`. The timestamp keeps IDs unique when a recreated topic reuses offsets."""
    return f"{record.topic}:{record.partition}:{record.offset}:{record.timestamp}"


class RecordDeserializer:
    """Parses JSON and Confluent wire format records, and applies the configured mapping."""

    def __init__(self, settings: Settings) -> None:
        self.mapper = load_mapper(settings.mapping) if settings.mapping else None
        self.schema_registry = None
        if settings.schema_registry:
            from stream_app.kafka.schema_registry import SchemaRegistryClient  # slow to import

            self.schema_registry = SchemaRegistryClient(settings)
        self._rekeyed_topic = settings.keyed_topic if settings.rekey else None
        self._logged_error_types: set[type[Exception]] = set()

    async def deserialize_batch(
        self, records: Sequence[ConsumerRecord], max_expanded_bytes: int = sys.maxsize
    ) -> DecodedBatch:
        """Deserialize `records`, ignoring tombstones. Every record that fails to decode is rejected.

        The records after the one that brings `expanded_bytes` to `max_expanded_bytes` are deferred.

        Raises:
            ServiceUnavailableError: A schema cannot be fetched.
        """
        if self.schema_registry:
            await self.schema_registry.fetch_schemas(self._iter_schema_ids(records))
        batch = DecodedBatch()
        decoder = RecordDecoder(self.mapper, on_skip=batch.skipped_values.append)
        decode_utterances = decoder.decode_utterances
        append_utterance = batch.utterances.append
        is_plain_json = self.mapper is None and self.schema_registry is None
        remaining_records = iter(records)
        for record in remaining_records:
            value = record.value
            if value is None:
                continue
            try:
                if is_plain_json and not record.headers and value[:1] not in SCHEMA_ID_LENGTHS:  # the fast path
                    utterances = decode_utterances(parse_json_record(value), build_event_id(record), record.key)
                else:
                    utterances = self._decode_record(record, decoder)
                    if len(utterances) > 1:
                        batch.expanded_bytes += self._check_expanded_size(record, utterances)
            except Exception as error:
                batch.rejected_records.append(RejectedRecord(record, self._convert_error(error, record)))
                continue
            for utterance in utterances:
                utterance.offset = record.offset
                utterance.record_timestamp_ms = max(0, record.timestamp)
                append_utterance(utterance)
                if record.key != utterance.conversation_id.encode():
                    batch.key_mismatches.append(KeyMismatch(record, utterance))
            if batch.expanded_bytes >= max_expanded_bytes:
                batch.deferred_records = list(remaining_records)
        return batch

    def select_replay_headers(self, record: ConsumerRecord) -> Headers:
        """Return the headers that a copy of `record` needs in order to deserialize identically."""
        header_names = [
            VALUE_HEADER_NAME,
            HELD_HEADER_NAME,
            TENANT_HEADER_NAME if record.topic == self._rekeyed_topic else KEY_HEADER_NAME,
        ]
        headers = [header for header in record.headers if header == MAPPED_HEADER or header[0] in header_names]
        if self.mapper:
            headers += self.mapper.select_passthrough_headers(record.headers)
            headers += self.mapper.select_tenant_headers(record.headers)
        return headers

    def _convert_error(self, error: Exception, record: ConsumerRecord) -> InvalidRecordError:
        """Return the rejection for `error`, without its traceback, whose frames retain the decoded record."""
        if isinstance(error, InvalidRecordError):
            return InvalidRecordError(error.reason, str(error))
        if type(error) not in self._logged_error_types:
            self._logged_error_types.add(type(error))
            logger.error("rejected record %s after an unexpected error", build_event_id(record), exc_info=error)
        message = f"decoding failed with {type(error).__name__}"  # its message may quote the record
        return InvalidRecordError("too_large" if isinstance(error, MemoryError) else "wrong_type", message)

    def _decode_record(self, record: ConsumerRecord, decoder: RecordDecoder) -> list[Utterance]:
        if TRUNCATED_HEADER in record.headers:
            raise InvalidRecordError("too_large", f"the record decompresses to over {MAX_BUFFER_BYTES} bytes")
        value = self._deserialize_value(record)
        key = self._deserialize_key(record)
        if MAPPED_HEADER in record.headers:
            return decoder.decode_premapped(value, build_event_id(record), key)
        utterances = decoder.decode_utterances(value, build_event_id(record), key, record.headers)
        if len(utterances) > MAX_UTTERANCES_PER_RECORD:
            raise InvalidRecordError("too_large", f"the record holds over {MAX_UTTERANCES_PER_RECORD} utterances")
        if record.topic == self._rekeyed_topic and self.mapper and key:
            if self.mapper.is_tenant_from_origin:
                _restore_tenant(utterances, record.headers)
            return _filter_by_key(utterances, key.decode(errors="replace"))
        return utterances

    def _check_expanded_size(self, record: ConsumerRecord, utterances: list[Utterance]) -> int:
        """Return the estimated size of the output of `record`, or reject it if that is over `MAX_EXPANDED_BYTES`."""
        byte_count = len(utterances) * (LABEL_OVERHEAD_BYTES + count_header_bytes(utterances[0].headers))
        for utterance in utterances:
            byte_count += len(utterance.text or "")
            if utterance.passthrough_fields:
                byte_count += len(orjson.dumps(utterance.passthrough_fields))
        if self._rekeyed_topic not in (None, record.topic):  # the record is forwarded once for each conversation
            conversation_count = len({utterance.conversation_id for utterance in utterances})
            byte_count += conversation_count * (len(record.value) + count_header_bytes(record.headers))
        if byte_count > MAX_EXPANDED_BYTES:
            raise InvalidRecordError("too_large", f"the record expands to over {MAX_EXPANDED_BYTES} bytes of output")
        return byte_count

    def _iter_schema_ids(self, records: Sequence[ConsumerRecord]) -> Iterator[bytes]:
        for record in records:
            if record.value is not None:
                if framed_value := split_schema_id(record.value, record.headers, VALUE_HEADER_NAME):
                    yield framed_value.schema_id
                if framed_key := self._split_key(record):
                    yield framed_key.schema_id

    def _split_key(self, record: ConsumerRecord) -> FramedPayload | None:
        # A rekeyed record has its conversation ID as the key, but still has the schema header of the original key.
        if record.key is None or record.topic == self._rekeyed_topic:
            return None
        return split_schema_id(record.key, record.headers, KEY_HEADER_NAME)

    def _deserialize_value(self, record: ConsumerRecord) -> Any:
        framed = split_schema_id(record.value, record.headers, VALUE_HEADER_NAME)
        if framed and self.schema_registry:
            return self.schema_registry.decode_payload(framed)
        try:
            return parse_json_record(record.value)  # with its schema ID in a header, a JSON payload needs no registry
        except InvalidRecordError as error:
            if framed is None or error.reason != "not_json":
                raise
            message = "not JSON; if it is in Confluent's wire format, set TURNSTREAM_SCHEMA_REGISTRY"
            raise InvalidRecordError("not_json", message) from None

    def _deserialize_key(self, record: ConsumerRecord) -> bytes | None:
        """Decode a key that has a schema. Return None if the result is not a string or an integer."""
        if self.schema_registry is None or (framed := self._split_key(record)) is None:
            return record.key
        try:
            decoded_key = self.schema_registry.decode_payload(framed)
        except InvalidRecordError:
            return None
        return str(decoded_key).encode() if type(decoded_key) in (str, int) else None


def _restore_tenant(utterances: list[Utterance], headers: Headers) -> None:
    """Set the tenant from a rekeyed record's header, because the mapping may derive it from the original key."""
    tenant = (dict(headers).get(TENANT_HEADER_NAME) or b"").decode(errors="replace")
    for utterance in utterances:
        utterance.tenant = parse_tenant({"tenant": tenant})


def _filter_by_key(utterances: list[Utterance], conversation_id: str) -> list[Utterance]:
    """Return the utterances of a rekeyed record that belong to its key, `conversation_id`.

    A record is forwarded once for each of its conversations. With a single conversation the new key overrides the
    mapped ID, because the mapping may derive the ID from the original key.
    """
    if len({utterance.conversation_id for utterance in utterances}) > 1:
        return [utterance for utterance in utterances if utterance.conversation_id == conversation_id]
    for utterance in utterances:
        utterance.conversation_id = conversation_id
    return utterances
