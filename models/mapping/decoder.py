"""Decoding of deserialized records into utterances, shared by files, `Labeler` and Kafka."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from models.io.escaping import escape_terminal_text
from models.mapping.origin import NO_FILE, FileOrigin
from models.records.utterance import (
    Headers,
    ParsedRecord,
    Utterance,
    parse_tenant,
    parse_utterance,
    validate_passthrough_fields,
)

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper

MIN_SKIPPED_FOR_ERROR = 20  # this many skipped records without one match indicate the wrong mapping
MAX_SAMPLED_RECORDS = 200
MAX_FIELD_PATHS = 60
_MAX_PATH_DEPTH = 6
_MAX_FIELD_NAME_LENGTH = 40


class RecordDecoder:
    """Validates deserialized records, applying a mapping if there is one.

    Each method raises `InvalidRecordError` for an invalid record. `key` is the Kafka record key, which substitutes for
    a missing conversation ID. A decoder keeps no state between records and is cheap to construct.

    Args:
        mapper: The mapping to apply, or None if records already have the input schema.
        on_skip: Called with each record from which `mapper` produces no utterance.
    """

    def __init__(self, mapper: RecordMapper | None = None, on_skip: Callable[[Any], None] | None = None) -> None:
        self._mapper = mapper
        self._on_skip = on_skip

    def decode_utterances(
        self, record: Any, event_id: str, key: bytes | None = None, headers: Headers = ()
    ) -> list[Utterance]:
        """Return the utterances in `record`, or an empty list if the mapping skips it."""
        if self._mapper is None:  # the worker's hot path, so it allocates no ParsedRecord
            return [parse_utterance(record, event_id, key)]
        parsed_records = self._mapper.map_record(record, event_id, key, headers)
        if not parsed_records and self._on_skip:
            self._on_skip(record)
        return [parsed.utterance for parsed in parsed_records]

    def decode_records(self, record: Any, event_id: str, file: FileOrigin = NO_FILE) -> list[ParsedRecord]:
        """Return the utterances in a file's `record` with their source fields."""
        if self._mapper is None:
            # Tables do not distinguish null from empty text, nor does JSON that was made from one.
            if type(record) is dict and record.get("text", "") is None and record.get("end") is not True:
                record["text"] = ""
            return [ParsedRecord(parse_utterance(record, event_id, file.default_key), record, record)]
        parsed_records = self._mapper.map_record(record, event_id, file=file)
        if not parsed_records and self._on_skip:
            self._on_skip(record)
        return parsed_records

    def decode_premapped(self, record: Any, event_id: str, key: bytes | None = None) -> list[Utterance]:
        """Return the utterance in a `record` that its producer has already mapped, with its tenant and kept fields."""
        utterance = parse_utterance(record, event_id, key)
        utterance.tenant = parse_tenant(record)
        if record.get("kept"):
            utterance.passthrough_fields = validate_passthrough_fields(record["kept"])
        return [utterance]


class SkippedRecordStats:
    """Counts the records that a mapping skipped and samples their field paths, never their values."""

    def __init__(self, records: Iterable[Any] = ()) -> None:
        self.count = 0
        self._field_paths: dict[str, None] = {}  # an insertion-ordered set
        for record in records:
            self.add(record)

    def add(self, record: Any) -> None:
        """Count one skipped record."""
        self.count += 1
        if self.count <= MAX_SAMPLED_RECORDS:
            self._field_paths |= dict.fromkeys(islice(_iter_field_paths(record), MAX_FIELD_PATHS))

    def format_message(self, mapping_name: str) -> str:
        """Return the error message for a mapping that matched no record."""
        field_paths = ", ".join(islice(self._field_paths, MAX_FIELD_PATHS)) or "none"
        return escape_terminal_text(
            f"the mapping {mapping_name} matched none of {self.count} records, whose fields are: {field_paths}"
        )


def _iter_field_paths(value: Any, path: str = "", depth: int = 0) -> Iterator[str]:
    """Yield the path of each leaf, such as `parts[].body`. Only the first element of a list is inspected."""
    if isinstance(value, dict) and value and depth < _MAX_PATH_DEPTH:
        for name, child in value.items():
            child_path = f"{path}.{str(name)[:_MAX_FIELD_NAME_LENGTH]}".removeprefix(".")
            yield from _iter_field_paths(child, child_path, depth + 1)
    elif isinstance(value, list) and value and depth < _MAX_PATH_DEPTH:
        yield from _iter_field_paths(value[0], f"{path}[]", depth + 1)
    else:
        yield path
