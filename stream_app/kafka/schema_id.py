"""Confluent's wire format: a schema ID, in a header or before the Avro or JSON payload."""

from typing import NamedTuple
from uuid import UUID

from models.records.utterance import Headers

KEY_HEADER_NAME = "__key_schema_id"
VALUE_HEADER_NAME = "__value_schema_id"
_INTEGER_MAGIC_BYTE = b"\0"
# By magic byte, which is followed by a 4-byte integer or a 16-byte GUID.
SCHEMA_ID_LENGTHS = {_INTEGER_MAGIC_BYTE: 5, b"\1": 17}


class FramedPayload(NamedTuple):
    """A payload and its schema ID. The ID includes the magic byte, and may be malformed."""

    schema_id: bytes
    payload: bytes


def split_schema_id(data: bytes, headers: Headers, header_name: str) -> FramedPayload | None:
    """Return the schema ID of the key or value `data`, or None if it has none. The header takes precedence."""
    for name, value in reversed(headers):  # the Java client reads the last header of a name
        if name == header_name and value:
            return FramedPayload(value[: SCHEMA_ID_LENGTHS.get(value[:1], 1)], data)
    length = SCHEMA_ID_LENGTHS.get(data[:1])
    return FramedPayload(data[:length], data[length:]) if length else None


def parse_schema_id(schema_id: bytes) -> int | UUID | None:
    """Return the integer or the GUID in `schema_id`, or None if it is malformed."""
    if len(schema_id) != SCHEMA_ID_LENGTHS.get(schema_id[:1]):
        return None
    return int.from_bytes(schema_id[1:]) if schema_id[:1] == _INTEGER_MAGIC_BYTE else UUID(bytes=schema_id[1:])
