"""The position of an utterance's source record, which rekeying preserves in a header."""

from collections.abc import Sequence
from typing import NamedTuple

from aiokafka import ConsumerRecord

from models.records.utterance import Headers, Utterance
from stream_app.pipeline.deserializer import TENANT_HEADER_NAME, build_event_id

ORIGIN_HEADER_NAME = "turnstream-origin"  # holds the event ID of the input record


class RecordPosition(NamedTuple):
    """The parts of a Kafka record's event ID."""

    topic: str
    partition: int
    offset: int
    timestamp_ms: int


def parse_event_id(event_id: str) -> RecordPosition:
    """Parse the result of `build_event_id`, ignoring the suffix that a mapping may have appended."""
    topic, partition, offset, timestamp_ms, *_ = event_id.split(":")
    return RecordPosition(topic, int(partition), int(offset), int(timestamp_ms))


def build_rekeyed_headers(record: ConsumerRecord, tenant: str | None) -> Headers:
    """Return the headers of `record`, followed by `tenant` if there is one, and then by the record's origin."""
    tenant_headers = [(TENANT_HEADER_NAME, tenant.encode())] if tenant else []
    return (*record.headers, *tenant_headers, (ORIGIN_HEADER_NAME, build_event_id(record).encode()))


def restore_origins(records: Sequence[ConsumerRecord], utterances: Sequence[Utterance]) -> None:
    """Give the `utterances` of rekeyed `records` the event IDs and timestamps of their input records."""
    records_by_offset = {record.offset: record for record in records}
    for utterance in utterances:
        record = records_by_offset[utterance.offset]
        if not record.headers or record.headers[-1][0] != ORIGIN_HEADER_NAME:
            continue  # resent, or forwarded by release 0.2
        try:
            origin_id = (record.headers[-1][1] or b"").decode()
            origin = parse_event_id(origin_id)
        except ValueError:
            continue  # another producer wrote to the keyed topic
        utterance.event_id = origin_id + utterance.event_id.removeprefix(build_event_id(record))
        utterance.record_timestamp_ms = max(0, origin.timestamp_ms)
