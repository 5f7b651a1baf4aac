"""Diagnosis of records that lack a conversation ID or text: another schema, or a file of one conversation."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import regex

from models.errors import InvalidRecordError, TurnstreamError
from models.mapping.origin import FileOrigin
from models.records.coercion import normalize_column_name

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper

MAX_SAMPLE_RECORDS = 50
_SAMPLE_ORIGIN = FileOrigin(stem="sample")
_CONVERSATION_NOUN = "conversation|conv|convo|session|chat|thread|ticket|dialogue|dialog|call|interaction|meeting"
_CONVERSATION_FIELD = regex.compile(
    rf"{_CONVERSATION_NOUN}"
    rf"|\w*(?:{_CONVERSATION_NOUN}|case|contact|room|channel|episode|transcript)(?:s?id|uuid|idx|no|number|key)"
)


def suggest_mapping(records: Sequence[Any]) -> str:
    """Return a clause that names the shipped mapping that finds the most text in `records`, or an empty string."""
    counts = {
        mapper.name: _count_utterances(mapper, records[:MAX_SAMPLE_RECORDS]) for mapper in _load_shipped_mappers()
    }
    name = max(counts, key=counts.__getitem__)
    return f"the records fit the shipped mapping `{name}`; pass --mapping {name}" if counts[name] else ""


def is_single_conversation(records: Sequence[dict[str, Any]], mapper: RecordMapper | None, source_name: str) -> bool:
    """Return whether `records` have no conversation IDs. Raise if a field with another name probably holds them."""
    if mapper and "conversation_id" in mapper.rules.fields:
        return mapper.rules.fields["conversation_id"].get("value", "") is None
    if any("conversation_id" in record for record in records):
        return False
    for name in dict.fromkeys(name for record in records[:MAX_SAMPLE_RECORDS] for name in record):
        if _CONVERSATION_FIELD.fullmatch(normalize_column_name(name)):
            raise TurnstreamError(
                f"{source_name} has `{name}` but no `conversation_id`; rename that field, or use a mapping with "
                f"`conversation_id: {name}`, or with `conversation_id: null` for one conversation"
            )
    return True


@cache
def _load_shipped_mappers() -> list[RecordMapper]:
    from models.mapping.loader import list_shipped_mappings, load_mapper  # slow to import

    return list(map(load_mapper, list_shipped_mappings()))


def _count_utterances(mapper: RecordMapper, records: Sequence[Any]) -> int:
    count = 0
    for record in records:
        with suppress(InvalidRecordError):
            count += sum(
                1 for parsed in mapper.map_record(record, "sample", file=_SAMPLE_ORIGIN) if parsed.utterance.text
            )
    return count
