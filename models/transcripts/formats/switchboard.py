"""The NathanDuran/Switchboard-Corpus format: one conversation per file, as lines of `speaker|text|act`."""

from collections.abc import Iterable, Iterator

from models.errors import InvalidRecordError
from models.transcripts.source import SourceRecord

_FIELD_NAMES = ("speaker", "text", "act")
_INVALID_LINE_MESSAGE = (
    "expected unquoted speaker|text|act; use the extension .csv for a table and .jsonl for JSON Lines"
)


def is_switchboard(lines: list[str]) -> bool:
    """Return whether at least half of the non-blank `lines` have the form `speaker|text|act`."""
    non_blank_lines = [line for line in lines if line.strip()]
    matching_lines = [
        line
        for line in non_blank_lines
        if line.count("|") >= 2 and ":" not in line.partition("|")[0] and ": " not in line.rpartition("|")[2]
    ]
    return 2 * len(matching_lines) >= len(non_blank_lines)


def read_switchboard(lines: Iterable[str], conversation_id: str) -> Iterator[SourceRecord]:
    """Yield one record per non-blank line."""
    for line_number, line in enumerate(lines, 1):
        values = [value.strip() for value in line.split("|")]
        record = dict(zip(_FIELD_NAMES, values, strict=False), conversation_id=conversation_id)
        if len(values) == len(_FIELD_NAMES) and record["speaker"] and record["act"] and '"' not in record["speaker"]:
            yield SourceRecord(f"line {line_number}", record)
        elif any(values):
            yield SourceRecord(f"line {line_number}", error=InvalidRecordError("wrong_type", _INVALID_LINE_MESSAGE))
