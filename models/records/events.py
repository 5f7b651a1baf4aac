"""Input and output event types, and their JSON Schemas. docs/events.md describes each field.

The class names and docstrings are published as the titles and descriptions of the schemas.
"""

from typing import Annotated, Literal, NotRequired, TypedDict

import msgspec

from models.errors import RejectionReason
from models.records.utterance import MAX_IDENTIFIER_LENGTH, Timestamp

ActGroup = Literal["question", "request", "statement", "agreement", "disagreement", "backchannel", "social", "other"]
CloseReason = Literal["new_topic", "end", "idle"]
ConversationCloseReason = Literal["end", "idle"]
_Identifier = Annotated[str, msgspec.Meta(max_length=MAX_IDENTIFIER_LENGTH)] | int | None


class Input(TypedDict, total=False):
    """An utterance. It needs `text`, or `end` set to true."""

    text: str | None
    conversation_id: _Identifier
    speaker: _Identifier
    utterance_id: _Identifier
    timestamp: _Identifier | float
    end: bool | float | Annotated[str, msgspec.Meta(pattern="^[0-9]")] | None


class Label(TypedDict):
    """An utterance's dialogue act and topic."""

    event_id: str
    conversation_id: str
    utterance_id: str | None
    turn: int
    speaker: str | None
    timestamp: Timestamp
    act: str | None
    act_name: str | None
    act_group: ActGroup | None
    act_confidence: float | None
    topic: str | None
    topic_confidence: float | None
    segment: int | None
    segment_start: bool | None
    model_version: str
    context_reset: bool
    text: NotRequired[str | None]
    attention: NotRequired[list[tuple[str, float]]]


class Segment(TypedDict):
    """A run of turns on one topic, once it has closed."""

    event_id: str
    conversation_id: str
    segment: int
    topic: str | None
    reason: CloseReason
    first_turn: int
    last_turn: int
    started_at: Timestamp
    ended_at: Timestamp
    act_counts: dict[str, int]
    model_version: str


class Summary(TypedDict):
    """A conversation, once it has closed."""

    event_id: str
    conversation_id: str
    reason: ConversationCloseReason
    topic: str | None
    topic_confidence: float | None
    topics: list[str]
    turn_count: int
    started_at: Timestamp
    ended_at: Timestamp
    act_counts: dict[str, int]
    model_version: str


class DeadLetter(TypedDict):
    """A record that could not be read."""

    event_id: str
    reason: RejectionReason
    detail: str
    topic: str
    partition: int
    offset: int
    key_base64: str | None
    value_base64: str
    truncated: bool


# Not orjson, which allocates 8 KB for each result: one batch of small events would exceed the CPU cache.
encode_json = msgspec.json.Encoder().encode

EVENT_TYPES = {"utterance": Input, "label": Label, "segment": Segment, "summary": Summary, "dead-letter": DeadLetter}


def build_json_schema(event_name: str) -> bytes:
    """Return the formatted JSON Schema of `event_name`, which is a key of `EVENT_TYPES`."""
    _, components = msgspec.json.schema_components([EVENT_TYPES[event_name]])
    [schema] = components.values()
    if event_name == "utterance":
        alternatives = {"text": {"type": "string"}, "end": {"const": True}}
        schema["anyOf"] = [{"required": [name], "properties": {name: rule}} for name, rule in alternatives.items()]
    return msgspec.json.format(encode_json({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema))
