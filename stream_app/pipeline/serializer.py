"""Serialization of events, dead letters and rekeyed records within the broker's size limit."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import NamedTuple

from aiokafka import ConsumerRecord

from models.errors import InvalidRecordError
from models.records.events import DeadLetter, Label, Segment, Summary, encode_json
from models.records.utterance import MAX_PASSTHROUGH_BYTES, Headers, Utterance
from stream_app.kafka.producer import ProducerRecord, estimate_record_size
from stream_app.pipeline.deserializer import RejectedRecord, build_event_id
from stream_app.pipeline.origins import build_rekeyed_headers
from stream_app.settings import Settings

MAX_DEAD_LETTER_KEY_BYTES = 2048
MAX_DEAD_LETTER_DETAIL_LENGTH = 400
DEAD_LETTER_OVERHEAD_BYTES = 8192 + MAX_PASSTHROUGH_BYTES  # everything except the original value


class RekeyedBatch(NamedTuple):
    """The records for the keyed topic, and the input records that exceed its size limit."""

    records: list[ProducerRecord]
    rejected_records: list[RejectedRecord]


class EventSerializer:
    """Builds output records. `get_max_message_bytes` returns the output topics' current size limit."""

    def __init__(self, settings: Settings, get_max_message_bytes: Callable[[], int]) -> None:
        self._settings = settings
        self._get_max_message_bytes = get_max_message_bytes

    def serialize_labels(self, utterances: Sequence[Utterance], labels: Sequence[Label | None]) -> list[ProducerRecord]:
        """Return a record for each label, where `labels[i]` belongs to `utterances[i]` and is None if it has none."""
        topic = self._settings.labels_topic
        labelled = zip(utterances, labels, strict=True)
        if self._settings.include_text:
            max_bytes = self._get_max_message_bytes()
            return [_serialize_with_text(topic, utterance, label, max_bytes) for utterance, label in labelled if label]
        return [
            ProducerRecord(topic, utterance.conversation_id.encode(), encode_json(label), utterance.headers)
            for utterance, label in labelled
            if label
        ]

    def serialize_closing_events(
        self, segments: Sequence[Segment], summaries: Sequence[Summary]
    ) -> list[ProducerRecord]:
        """Return a record for each segment, and for each summary if there is a summary topic."""
        records = _serialize_events(self._settings.segments_topic, segments)
        if self._settings.summaries_topic:
            records += _serialize_events(self._settings.summaries_topic, summaries)
        return records

    def rekey_records(self, records: Sequence[ConsumerRecord], utterances: Sequence[Utterance]) -> RekeyedBatch:
        """Copy each of one partition's `records` to the keyed topic, once for each conversation in `utterances`."""
        records_by_offset = {record.offset: record for record in records}
        topic = self._settings.keyed_topic
        max_bytes = self._get_max_message_bytes()
        batch = RekeyedBatch([], [])
        tenants_by_copy: dict[tuple[int, str], str | None] = {}
        for utterance in utterances:
            tenants_by_copy.setdefault((utterance.offset, utterance.conversation_id), utterance.tenant)
        for (offset, conversation_id), tenant in tenants_by_copy.items():
            record = records_by_offset[offset]
            headers = build_rekeyed_headers(record, tenant)
            rekeyed_record = ProducerRecord(topic, conversation_id.encode(), record.value, headers)
            if estimate_record_size(rekeyed_record) > max_bytes:
                error = InvalidRecordError("too_large", "too large for the keyed topic")
                batch.rejected_records.append(RejectedRecord(record, error))
            else:
                batch.records.append(rekeyed_record)
        return batch

    def serialize_dead_letter(self, rejected: RejectedRecord, headers: Headers) -> ProducerRecord:
        """Return the dead letter for `rejected`, truncating the key and value and dropping `headers` as needed."""
        record = rejected.record
        key = record.key and record.key[:MAX_DEAD_LETTER_KEY_BYTES]
        max_value_bytes = (self._get_max_message_bytes() - DEAD_LETTER_OVERHEAD_BYTES) * 3 // 4  # before Base64
        value = record.value[:max_value_bytes]
        drop_headers = estimate_record_size(ProducerRecord("", None, b"", headers)) > MAX_PASSTHROUGH_BYTES
        dead_letter: DeadLetter = {
            "event_id": build_event_id(record),
            "reason": rejected.error.reason,
            "detail": str(rejected.error)[:MAX_DEAD_LETTER_DETAIL_LENGTH],
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "key_base64": None if key is None else b64encode(key).decode(),
            "value_base64": b64encode(value).decode(),
            "truncated": key != record.key or value != record.value or drop_headers,
        }
        topic = self._settings.dead_letter_topic
        return ProducerRecord(topic, key, encode_json(dead_letter), () if drop_headers else headers)


def _serialize_events(topic: str, events: Sequence[Segment | Summary]) -> list[ProducerRecord]:
    return [ProducerRecord(topic, event["conversation_id"].encode(), encode_json(event)) for event in events]


def _serialize_with_text(topic: str, utterance: Utterance, label: Label, max_bytes: int) -> ProducerRecord:
    """Serialize `label` with the utterance's text, or with a null text if the record would exceed `max_bytes`."""
    key = utterance.conversation_id.encode()
    record = ProducerRecord(topic, key, encode_json(label | {"text": utterance.text}), utterance.headers)
    if estimate_record_size(record) > max_bytes:
        return ProducerRecord(topic, key, encode_json(label | {"text": None}), utterance.headers)
    return record
