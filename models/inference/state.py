"""Per-conversation state and its serialization.

The stored form is a format version (1 byte), an XXH3 checksum (8 bytes) and a MessagePack body. The structs are
encoded as arrays, so their fields can be renamed but never reordered.
"""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_digest

from models.errors import TurnstreamError
from models.inference.summary import ConversationTotals
from models.records.events import CloseReason, ConversationCloseReason, Label, Segment, Summary
from models.records.utterance import HistoryPosition, Timestamp

STATE_FORMAT_VERSION = 1
MAX_RECENT_IDS = 32

_HASH_BYTES = 8
_HEADER_BYTES = 1 + _HASH_BYTES
_RETAINED_ID_BYTES = (MAX_RECENT_IDS - 1) * _HASH_BYTES
_EPOCH = datetime.fromtimestamp(0, UTC)
_MAX_TIMESTAMP_MS = 253_402_300_799_999  # the end of the year 9999, the limit of `datetime`


class OpenSegment(msgspec.Struct, array_like=True, gc=False):
    """The topic segment that a conversation is currently in."""

    first_event_id: str
    first_turn: int
    topic: str | None
    started_at: Timestamp
    first_record_timestamp_ms: int
    version: str
    ended_at: Timestamp = None
    last_record_timestamp_ms: int = 0
    act_counts: dict[str, int] = {}
    passthrough_fields: dict[str, Any] | None = None  # of the segment's first utterance


class RecordHold(msgspec.Struct, array_like=True, gc=False):
    """Counts a conversation's records that the worker dead-lettered for lack of a model, and those since resent."""

    held_count: int = 0
    released_count: int = 0

    @property
    def is_pending(self) -> bool:
        """Whether a held record has not been resent."""
        return self.released_count < self.held_count


class ClosingEvents(NamedTuple):
    """The events of closing a conversation. Each list has at most one element."""

    segments: list[Segment]
    summaries: list[Summary]


class ConversationState(msgspec.Struct, array_like=True, gc=False):
    """Everything that the engine retains about a conversation between batches."""

    version: str = ""  # of the model that produced the hidden states; empty if the conversation is closed
    act_hidden_state: bytes = b""  # float16
    topic_hidden_state: bytes = b""  # float16
    turn_count: int = 0
    segment_count: int = 0
    open_segment: OpenSegment | None = None
    last_speaker: int = 0  # see `track_speaker`
    first_speaker: int = 0
    recent_id_hashes: bytes = b""  # concatenated hashes of utterance IDs, newest first
    context_reset_pending: bool = False  # the next published label must have `context_reset` set
    first_offset: int = 0
    last_offset: int = 0
    last_record_timestamp_ms: int = 0
    history_length: int = 0  # see `HistoryPosition.is_in_history`
    history_hash: int = 0
    totals: ConversationTotals | None = None  # None if closed, or if last written by release 0.2
    tenant: str | None = None  # whose routing selected `version`
    hold: RecordHold | None = None

    def get_totals(self) -> ConversationTotals | None:
        """Return the totals. For a state without them, derive them from the open segment, which is all that it has."""
        segment = self.open_segment
        if self.totals or segment is None:
            return self.totals
        totals = ConversationTotals(
            first_event_id=segment.first_event_id,
            first_turn=segment.first_turn,
            started_at=segment.started_at,
            first_record_timestamp_ms=segment.first_record_timestamp_ms,
            passthrough_fields=segment.passthrough_fields,
            ended_at=segment.ended_at,
            last_record_timestamp_ms=segment.last_record_timestamp_ms,
            act_counts=dict(segment.act_counts),
        )
        if segment.topic is not None:
            totals.weighted_turn_count = self.turn_count - segment.first_turn
            totals.topic_weights[segment.topic] = float(totals.weighted_turn_count)
        return totals

    def is_in_history(self, position: HistoryPosition) -> bool:
        """Return whether the message at `position` was already processed in the previous record."""
        return position.is_in_history(self.history_length, self.history_hash)

    def record_history(self, position: HistoryPosition) -> None:
        """Make the record of `position` the previous record, if `position` is its last message."""
        if position.is_last_message:
            self.history_length = len(position.prefix_hashes)
            self.history_hash = position.prefix_hashes[-1]

    def is_duplicate(self, utterance_id: str) -> bool:
        """Return whether `utterance_id` is among the last `MAX_RECENT_IDS` recorded IDs."""
        return xxh3_64_digest(utterance_id.encode()) in self.recent_id_hashes

    def record_id(self, utterance_id: str) -> None:
        """Add `utterance_id` to the recent IDs, evicting the oldest beyond `MAX_RECENT_IDS`."""
        self.recent_id_hashes = xxh3_64_digest(utterance_id.encode()) + self.recent_id_hashes[:_RETAINED_ID_BYTES]

    def close_segment(self, conversation_id: str, reason: CloseReason) -> list[Segment]:
        """Close the open segment and return its event. The list is empty if no segment is open."""
        segment = self.open_segment
        if segment is None:
            return []
        self.open_segment = None
        event: Segment = {
            "event_id": f"{segment.first_event_id}:segment",
            "conversation_id": conversation_id,
            "segment": self.segment_count - 1,
            "topic": segment.topic,
            "reason": reason,
            "first_turn": segment.first_turn,
            "last_turn": self.turn_count - 1,
            "started_at": _select_timestamp(segment.started_at, segment.first_record_timestamp_ms),
            "ended_at": _select_timestamp(segment.ended_at, segment.last_record_timestamp_ms),
            "act_counts": segment.act_counts,
            "model_version": segment.version,
        }
        if segment.passthrough_fields:
            add_passthrough_fields(event, segment.passthrough_fields)
        return [event]

    def close_conversation(self, conversation_id: str, reason: ConversationCloseReason) -> ClosingEvents:
        """Discard the hidden states and the totals, and close the segment. The counters remain, in case it reopens."""
        totals = self.get_totals()
        summaries = [self._build_summary(conversation_id, reason, totals)] if totals else []
        self.version = ""
        self.act_hidden_state = b""
        self.topic_hidden_state = b""
        self.totals = None
        return ClosingEvents(self.close_segment(conversation_id, reason), summaries)

    def _build_summary(
        self, conversation_id: str, reason: ConversationCloseReason, totals: ConversationTotals
    ) -> Summary:
        contact_reason = totals.compute_contact_reason()
        event: Summary = {
            "event_id": f"{totals.first_event_id}:summary",
            "conversation_id": conversation_id,
            "reason": reason,
            "topic": contact_reason.topic,
            "topic_confidence": contact_reason.confidence,
            "topics": totals.list_topics(),
            "turn_count": self.turn_count - totals.first_turn,
            "started_at": _select_timestamp(totals.started_at, totals.first_record_timestamp_ms),
            "ended_at": _select_timestamp(totals.ended_at, totals.last_record_timestamp_ms),
            "act_counts": totals.act_counts,
            "model_version": self.version,
        }
        if totals.passthrough_fields:
            add_passthrough_fields(event, totals.passthrough_fields)
        return event


def add_passthrough_fields(event: Label | Segment | Summary, passthrough_fields: dict[str, Any]) -> None:
    """Append `passthrough_fields` to `event`, without overwriting the event's own fields."""
    for name, value in passthrough_fields.items():
        event.setdefault(name, value)  # type: ignore[misc]


def _select_timestamp(timestamp: Timestamp, record_timestamp_ms: int) -> Timestamp:
    """Return the utterance's own `timestamp`, falling back to a valid `record_timestamp_ms` in ISO 8601."""
    if timestamp is not None or not 0 < record_timestamp_ms <= _MAX_TIMESTAMP_MS:
        return timestamp
    return _format_timestamp(record_timestamp_ms)


@lru_cache(1024)
def _format_timestamp(timestamp_ms: int) -> str:
    return (_EPOCH + timedelta(milliseconds=timestamp_ms)).isoformat(timespec="milliseconds")


_encode_body = msgspec.msgpack.Encoder().encode
_decode_body = msgspec.msgpack.Decoder(ConversationState).decode
_FORMAT_BYTE = bytes([STATE_FORMAT_VERSION])


def serialize_state(state: ConversationState) -> bytes:
    """Encode `state`. The format version seeds the checksum, so corruption of either is detected."""
    body = _encode_body(state)
    return _FORMAT_BYTE + xxh3_64_digest(body, STATE_FORMAT_VERSION) + body


def deserialize_state(data: bytes) -> ConversationState | None:
    """Decode `data`, or return None if it is corrupt. Raise `TurnstreamError` for an intact, unsupported format."""
    body = data[_HEADER_BYTES:]
    if not body:
        return None
    format_version = data[0]
    if xxh3_64_digest(body, format_version) != data[1:_HEADER_BYTES]:
        return None
    if format_version != STATE_FORMAT_VERSION:
        raise TurnstreamError(
            f"stored state has format {format_version}, which needs a newer turnstream; "
            f"this release reads format {STATE_FORMAT_VERSION}"
        )
    try:
        return _decode_body(body)
    except msgspec.DecodeError, UnicodeDecodeError:
        return None
