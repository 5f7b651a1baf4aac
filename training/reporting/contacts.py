"""Reading and labelling of transcripts, as one `Contact` for each conversation."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import orjson

from models.errors import TurnstreamError
from models.inference.model import LoadedModel
from models.inference.summary import ConversationTotals
from models.io.escaping import escape_terminal_text
from models.mapping.mapper import RecordMapper
from models.records.coercion import normalize_column_name
from models.records.events import Label
from models.records.utterance import ParsedRecord, Timestamp
from training.data.corpus import Corpus, Turn, read_conversations
from training.data.openings import find_request_turns
from training.evaluation.scoring import label_corpus
from training.reporting.timestamps import TimestampParser

MAX_REQUEST_CHARACTERS = 280
MAX_FIELD_CHARACTERS = 200


class SourceTurn(msgspec.Struct, gc=False):
    """A turn with the parts of its record that a corpus does not hold."""

    turn: Turn
    timestamp: Timestamp
    fields: dict[str, str]  # only those that have a value


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a conversation's labels say about it."""

    reason: str | None
    turn_count: int
    act_counts: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class Contact:
    """One conversation, as the report counts it."""

    conversation_id: str
    summary: Summary
    started_at: datetime | None
    minutes: float | None
    fields: dict[str, str]  # the first value of each
    request: str
    turns: Sequence[Turn]


def read_source_turns(
    path: str, mapper: RecordMapper | None, field_names: Sequence[str], encoding: str | None = None
) -> list[list[SourceTurn]]:
    """Read the conversations at `path`, with the kept or top-level fields `field_names`."""

    def convert_record(record: ParsedRecord) -> SourceTurn:
        utterance = record.utterance
        turn = Turn(utterance.text or "", utterance.speaker, conversation_id=utterance.conversation_id)
        values = {name: _format_field(_get_field(record, name)) for name in field_names}
        return SourceTurn(turn, utterance.timestamp, {name: value for name, value in values.items() if value})

    return read_conversations(path, mapper, convert_record, encoding)


def require_fields(conversations: list[list[SourceTurn]], field_names: Sequence[str], path: str) -> None:
    """Raise TurnstreamError if one of `field_names` has no value in any turn."""
    for name in field_names:
        if not any(name in turn.fields for turns in conversations for turn in turns):
            raise TurnstreamError(f"--by {name}: no record of {path} has a value in that column or kept field")


def get_first_timestamp(turns: Sequence[SourceTurn]) -> Timestamp:
    """Return the first timestamp of `turns`, or None if they have none."""
    return next((turn.timestamp for turn in turns if turn.timestamp not in (None, "")), None)


def summarize_labels(labels: Sequence[Label]) -> Summary:
    """Summarize one conversation by the rules of the summary event."""
    totals = ConversationTotals(first_event_id="", first_turn=0, started_at=None, first_record_timestamp_ms=0)
    for label in labels:
        totals.add_turn(label["act"], label["topic"], label["topic_confidence"])
    return Summary(reason=totals.compute_contact_reason().topic, turn_count=len(labels), act_counts=totals.act_counts)


def build_contacts(
    model: LoadedModel, conversations: list[list[SourceTurn]], parser: TimestampParser, path: str
) -> list[Contact]:
    """Label `conversations` with `model`, and return a contact for each."""
    corpus = Corpus(Path(path).name, [[source.turn for source in sources] for sources in conversations])
    labels = label_corpus(model, corpus)
    contacts = []
    for sources, turns, request_indices, (start, stop) in zip(
        conversations, corpus.conversations, find_request_turns(corpus), pairwise(corpus.offsets), strict=True
    ):
        started_at = parser.parse_timestamp(get_first_timestamp(sources))
        request = " / ".join(corpus.texts[index][: MAX_REQUEST_CHARACTERS + 1] for index in request_indices or [start])
        contacts.append(
            Contact(
                conversation_id=turns[0].conversation_id or "",
                summary=summarize_labels(labels[start:stop]),
                started_at=started_at,
                minutes=parser.compute_minutes(get_first_timestamp(sources), get_first_timestamp(sources[::-1])),
                fields={name: value for source in reversed(sources) for name, value in source.fields.items()},
                request=_shorten_text(request, MAX_REQUEST_CHARACTERS),
                turns=turns,
            )
        )
    return contacts


def _get_field(record: ParsedRecord, name: str) -> Any:
    """Return the kept field `name`, or else the record's field of that name in any case and spacing."""
    fields = record.source | (record.utterance.passthrough_fields or {})
    if name in fields:
        return fields[name]
    normalized_name = normalize_column_name(name)
    return next((value for key, value in fields.items() if normalize_column_name(key) == normalized_name), None)


def _format_field(value: Any) -> str:
    if value is None:
        return ""
    return _shorten_text(value if isinstance(value, str) else orjson.dumps(value).decode(), MAX_FIELD_CHARACTERS)


def _shorten_text(text: str, max_length: int) -> str:
    text = " ".join(escape_terminal_text(text).split())
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
