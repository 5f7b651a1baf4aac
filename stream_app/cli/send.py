"""`turnstream send`."""

import asyncio
from collections.abc import Iterator

from models.mapping.loader import load_mapper
from models.mapping.mapper import RecordMapper
from models.records.events import encode_json
from models.records.utterance import ParsedRecord
from models.runtime import tune_garbage_collector
from models.transcripts.reader import RejectHandler, TranscriptReader
from stream_app.cli.common import print_notices, report_rejected_rows
from stream_app.kafka.admin import ensure_topics, get_max_message_bytes
from stream_app.kafka.clients import create_admin_client, create_producer, limit_batch_bytes, open_client
from stream_app.kafka.producer import ProducerRecord, estimate_record_size, produce_records
from stream_app.pipeline.deserializer import MAPPED_HEADER
from stream_app.settings import Settings


async def send_file(
    input_path: str, mapper: RecordMapper | None, settings: Settings, encoding: str | None = None
) -> None:
    """Produce the utterances of `input_path` to the input topic. `mapper` defaults to the `mapping` setting."""
    topic = settings.input_topic
    if mapper is None and settings.mapping:
        mapper = load_mapper(settings.mapping)
    async with open_client(create_admin_client(settings), settings) as admin:
        await ensure_topics(admin, [topic], settings.partitions)
        max_bytes = limit_batch_bytes(settings, await get_max_message_bytes(admin, [topic]))
    async with open_client(create_producer(settings, max_bytes), settings) as producer:
        with report_rejected_rows() as on_reject:
            tune_garbage_collector()
            reader = TranscriptReader(input_path, mapper, on_reject, encoding=encoding)
            batches = iter(reader)
            sent_count = 0
            while batch := await asyncio.to_thread(next, batches, None):
                records = list(_serialize_batch(batch, topic, max_bytes, on_reject, is_mapped=mapper is not None))
                await produce_records(producer, records)
                sent_count += len(records)
            print_notices([*reader.list_notices(), f"sent {sent_count} records to {topic}"])


def _serialize_batch(
    batch: list[ParsedRecord], topic: str, max_bytes: int, on_reject: RejectHandler, *, is_mapped: bool
) -> Iterator[ProducerRecord]:
    headers = [MAPPED_HEADER] if is_mapped else []
    for parsed in batch:
        utterance = parsed.utterance
        fields = parsed.fields
        if is_mapped:
            fields = fields | {"utterance_id": utterance.utterance_id, "kept": utterance.passthrough_fields}
        try:
            record = ProducerRecord(topic, utterance.conversation_id.encode(), encode_json(fields), headers)
        except RecursionError:
            on_reject(f"{utterance.event_id}: the record is nested too deeply")
            continue
        if estimate_record_size(record) > max_bytes:
            on_reject(f"{utterance.event_id}: the record is over the topic's limit of {max_bytes} bytes")
        else:
            yield record
