"""The input record and its validation."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import orjson

from models.errors import InvalidRecordError
from models.records.coercion import MAX_EXACT_INTEGER

MAX_RECORD_BYTES = 1 << 20
MAX_IDENTIFIER_LENGTH = 512
MAX_PASSTHROUGH_BYTES = 4096
INPUT_FIELDS = ("conversation_id", "text", "speaker", "utterance_id", "timestamp", "end", "act", "topic")
_INTEGER_RANGE = range(-(2**63), 2**64)  # what MessagePack can store

Timestamp = str | int | float | None
type Headers = Sequence[tuple[str, bytes | None]]


class HistoryPosition(msgspec.Struct, array_like=True, gc=False):
    """The position of a message in a record that resends its conversation's earlier messages (`history: true`)."""

    prefix_hashes: list[int]  # `prefix_hashes[i]` hashes messages 0 to i of the record
    message_index: int

    @property
    def is_last_message(self) -> bool:
        """Whether this is the last message of its record."""
        return self.message_index == len(self.prefix_hashes) - 1

    def is_in_history(self, history_length: int, history_hash: int) -> bool:
        """Return whether this message was already processed in the conversation's previous record.

        A record with one message is never a duplicate, because identical short replies are valid input.

        Args:
            history_length: The message count of the previous record, or 0 if there is none.
            history_hash: The last prefix hash of the previous record.
        """
        message_count = len(self.prefix_hashes)
        return (
            message_count > 1
            and self.message_index < history_length <= message_count
            and self.prefix_hashes[history_length - 1] == history_hash
        )


class Utterance(msgspec.Struct, array_like=True, gc=False):
    """One validated input turn, or an end marker without text."""

    event_id: str
    conversation_id: str
    text: str | None  # None only if the record just ends its conversation
    speaker: str | None = None
    utterance_id: str | None = None
    timestamp: Timestamp = None  # the producer's own value, copied to the output unchanged
    end: bool = False
    offset: int = 0  # of the Kafka record; 0 for other sources
    record_timestamp_ms: int = 0  # of the Kafka record; 0 for other sources
    passthrough_fields: dict[str, Any] | None = None  # copied to the output events
    headers: Headers = ()  # copied to the output records
    history: HistoryPosition | None = None
    tenant: str | None = None  # selects the routing; only a mapping's `tenant` expression sets it


class ParsedRecord(msgspec.Struct, gc=False):
    """An utterance with the record that it was parsed from."""

    utterance: Utterance
    fields: dict[str, Any]  # the record under the names in `INPUT_FIELDS`, including gold labels
    source: dict[str, Any]  # the record before mapping
    item: dict[str, Any] | None = None  # the element of the mapping's innermost `each` loop
    input_index: int | None = None  # among the input's parsed records; set only if the reader has reordered them


def normalize_speaker(speaker: str) -> str:
    """Return the form in which speaker names are compared: case-folded, without surrounding whitespace."""
    return speaker.strip().casefold()


def parse_json_record(data: bytes) -> Any:
    """Decode one JSON value of at most `MAX_RECORD_BYTES`, or raise `InvalidRecordError`."""
    if len(data) > MAX_RECORD_BYTES:
        raise InvalidRecordError("too_large", f"the record is over the limit of {MAX_RECORD_BYTES} bytes")
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise InvalidRecordError("not_json", f"not JSON in UTF-8: {error.msg} at character {error.pos}") from None


def require_object(record: Any) -> dict[str, Any]:
    """Return `record` if it is a JSON object, or raise `InvalidRecordError`."""
    if not isinstance(record, dict):
        raise InvalidRecordError("not_object", f"expected a JSON object, found {type(record).__name__}")
    return record


def validate_passthrough_fields(value: Any) -> dict[str, Any]:
    """Return `value` if it is a JSON object of at most `MAX_PASSTHROUGH_BYTES`, or raise `InvalidRecordError`."""
    fields = require_object(value)
    try:
        size = len(orjson.dumps(fields))
    except orjson.JSONEncodeError:
        raise InvalidRecordError("wrong_type", "a kept field is nested too deeply, or is not JSON") from None
    if size > MAX_PASSTHROUGH_BYTES:
        raise InvalidRecordError("too_large", f"the kept fields are over the limit of {MAX_PASSTHROUGH_BYTES} bytes")
    return fields


def parse_utterance(record: Any, event_id: str, key: bytes | None = None) -> Utterance:
    """Validate one decoded record, or raise `InvalidRecordError`. `key` is the fallback for `conversation_id`."""
    get_field = (record if type(record) is dict else require_object(record)).get
    end = get_field("end")
    if end is not None and not isinstance(end, bool):
        _validate_end_time(end)
    text = get_field("text")
    if not isinstance(text, str):
        if text is not None:
            raise _build_type_error("text", "a string", text)
        if end is not True:
            cause = '"text" is null' if "text" in record else 'the record has no "text" field'
            raise InvalidRecordError("no_text", f'{cause}, and no "end": true')
    # The common case, a short string, is tested inline: four calls would cost more than the rest of this function.
    timestamp = get_field("timestamp")
    if timestamp is not None and (type(timestamp) is not str or len(timestamp) > MAX_IDENTIFIER_LENGTH):
        _validate_timestamp(timestamp)
    conversation_id = get_field("conversation_id")
    if type(conversation_id) is not str or not 0 < len(conversation_id) <= MAX_IDENTIFIER_LENGTH:
        conversation_id = _parse_identifier("conversation_id", conversation_id) or _parse_key(key)
    speaker = get_field("speaker")
    if speaker is not None and (type(speaker) is not str or not 0 < len(speaker) <= MAX_IDENTIFIER_LENGTH):
        speaker = _parse_identifier("speaker", speaker)
    utterance_id = get_field("utterance_id")
    if utterance_id is not None and (
        type(utterance_id) is not str or not 0 < len(utterance_id) <= MAX_IDENTIFIER_LENGTH
    ):
        utterance_id = _parse_identifier("utterance_id", utterance_id)
    return Utterance(event_id, conversation_id, text, speaker, utterance_id, timestamp, end is True)


def parse_tenant(fields: dict[str, Any]) -> str | None:
    """Validate the `tenant` among the mapped `fields` of a record, or raise `InvalidRecordError`."""
    return _parse_identifier("tenant", fields.get("tenant"))


def _validate_end_time(end: Any) -> None:
    """Accept the time at which an utterance ended, which speech recognizers also name `end`."""
    if not (isinstance(end, int | float) or (isinstance(end, str) and end[:1].isdigit())):
        raise _build_type_error("end", "true, false or a time", end)


def _validate_timestamp(timestamp: Any) -> None:
    if isinstance(timestamp, str):
        if len(timestamp) > MAX_IDENTIFIER_LENGTH:
            raise _build_length_error("timestamp")
    elif not isinstance(timestamp, float) and type(timestamp) is not int:
        raise _build_type_error("timestamp", "a string or a number", timestamp)
    elif not (math.isfinite(timestamp) if isinstance(timestamp, float) else timestamp in _INTEGER_RANGE):
        raise InvalidRecordError("wrong_type", '"timestamp" must be a finite float or a 64-bit integer')


def _parse_identifier(field_name: str, value: Any) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        if isinstance(value, float) and value.is_integer():
            if abs(value) < MAX_EXACT_INTEGER:
                value = int(value)  # pandas writes an integer column with missing values as floats
            elif field_name == "utterance_id":
                return None  # it has lost digits, so it would make distinct utterances duplicates
        if type(value) is not int:
            raise _build_type_error(field_name, "a string or a 64-bit integer", value)
        value = str(value)
    if len(value) > MAX_IDENTIFIER_LENGTH:
        raise _build_length_error(field_name)
    return value or None


def _parse_key(key: bytes | None) -> str:
    try:
        conversation_id = _parse_identifier("key", key.decode()) if key else None
    except UnicodeDecodeError:
        raise InvalidRecordError("no_conversation", 'no "conversation_id" field, and the key is not UTF-8') from None
    if conversation_id is None:
        raise InvalidRecordError("no_conversation", 'the record has no "conversation_id" field and no key')
    return conversation_id


def _build_length_error(field_name: str) -> InvalidRecordError:
    return InvalidRecordError("too_large", f'"{field_name}" is over the limit of {MAX_IDENTIFIER_LENGTH} characters')


def _build_type_error(field_name: str, expected: str, value: Any) -> InvalidRecordError:
    return InvalidRecordError("wrong_type", f'"{field_name}" must be {expected}, not {type(value).__name__}')
