"""The Schema-Guided Dialogue (SGD) corpus. Rules derive one act and one topic from each turn's annotations."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from models.errors import InvalidRecordError
from models.transcripts.source import SourceRecord

# In order of precedence: a turn gets the first act with a prefix that matches one of its actions.
_ACTION_PREFIXES_BY_ACT = {
    "goodbye": ("GOODBYE",),
    "request": ("INFORM_INTENT", "REQUEST_ALTS"),
    "confirm": ("CONFIRM",),
    "report_failure": ("NOTIFY_FAILURE",),
    "report_success": ("NOTIFY_SUCCESS",),
    "offer": ("OFFER",),
    "question": ("REQUEST",),
    "anything_else": ("REQ_MORE",),
    "decline": ("NEGATE",),
    "accept": ("AFFIRM", "SELECT"),
    "thanks": ("THANK_YOU",),
    "inform": ("INFORM",),
}
_ROLES = {"USER": "customer", "SYSTEM": "agent"}


class _Action(msgspec.Struct):
    act: str


class _Frame(msgspec.Struct):
    service: str
    actions: list[_Action] = []


class _Turn(msgspec.Struct):
    speaker: str
    utterance: str
    frames: list[_Frame] = []


class _Dialogue(msgspec.Struct):
    dialogue_id: str
    turns: list[_Turn]


def is_sgd(record: Any) -> bool:
    """Return whether `record` has the top-level fields of an SGD dialogue."""
    return isinstance(record, dict) and "dialogue_id" in record and "turns" in record


def read_sgd(dialogue_records: Iterable[SourceRecord]) -> Iterator[SourceRecord]:
    """Expand each dialogue into one record per turn."""
    for dialogue_number, source in enumerate(dialogue_records, 1):
        location = f"dialogue {dialogue_number}"
        if source.error is not None:
            yield SourceRecord(location, error=source.error)
            continue
        try:
            dialogue = msgspec.convert(source.value, _Dialogue)
        except msgspec.ValidationError as error:
            yield SourceRecord(location, error=InvalidRecordError("wrong_type", f"not an SGD dialogue: {error}"))
            continue
        for turn_number, record in enumerate(_convert_turns(dialogue), 1):
            yield SourceRecord(f"{location} turn {turn_number}", record)


def _convert_turns(dialogue: _Dialogue) -> Iterator[dict[str, str | None]]:
    topic = None
    for turn in dialogue.turns:
        services = [frame.service.partition("_")[0].lower() for frame in turn.frames]
        # A turn that changes the topic has frames for both the previous service and the new one.
        topic = next((service for service in services if service != topic), topic)
        yield {
            "conversation_id": dialogue.dialogue_id,
            "speaker": _ROLES.get(turn.speaker, turn.speaker),
            "text": turn.utterance,
            "act": _derive_act(turn),
            "topic": topic,
        }


def _derive_act(turn: _Turn) -> str | None:
    actions = [action.act for frame in turn.frames for action in frame.actions]
    for act, prefixes in _ACTION_PREFIXES_BY_ACT.items():
        if any(action.startswith(prefixes) for action in actions):
            return act
    return None
