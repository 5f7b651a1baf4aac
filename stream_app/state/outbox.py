"""The stored format of the outbox: a MessagePack array of flat `[topic, key, value, *headers]` arrays."""

from collections.abc import Sequence

import msgspec

from stream_app.kafka.producer import ProducerRecord


def encode_outbox(records: Sequence[ProducerRecord]) -> bytes:
    """Encode `records`. An empty outbox is zero bytes."""
    if not records:
        return b""
    return msgspec.msgpack.encode([(record.topic, record.key, record.value, *record.headers) for record in records])


def decode_outbox(data: bytes) -> list[ProducerRecord]:
    """Decode the result of `encode_outbox`."""
    if not data:
        return []
    return [
        ProducerRecord(topic, key, value, tuple(map(tuple, headers)))
        for topic, key, value, *headers in msgspec.msgpack.decode(data)
    ]
