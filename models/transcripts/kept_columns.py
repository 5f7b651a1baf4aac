"""The input columns of utterances that a mapping has produced."""

from typing import TYPE_CHECKING, Any

from models.errors import InvalidRecordError
from models.mapping.origin import ORIGIN_FIELD
from models.records.events import encode_json
from models.records.utterance import ParsedRecord

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper

MAX_REPEATED_BYTES = 1 << 27  # a record's own fields, times the number of its elements


def flatten_sources(parsed_records: list[ParsedRecord], mapper: RecordMapper) -> None:
    """Set the `source` of each utterance of one record to the record's fields and those of its own element."""
    record = None
    record_columns: dict[str, Any] = {}
    record_bytes = 0
    total_bytes = 0
    for parsed in parsed_records:
        item = {name: value for name, value in (parsed.item or {}).items() if name != ORIGIN_FIELD}
        if parsed.source is not record:  # the elements of one record share this work
            record = parsed.source
            record_columns = mapper.get_record_columns(record)
            record_bytes = len(encode_json({name: value for name, value in record_columns.items() if name not in item}))
        total_bytes += record_bytes
        if total_bytes > MAX_REPEATED_BYTES:
            message = f"--keep-columns would repeat over the limit of {MAX_REPEATED_BYTES} bytes of this record"
            raise InvalidRecordError("too_large", message)
        parsed.source = _merge_columns(record_columns, item)


def _merge_columns(record_columns: dict[str, Any], item: dict[str, Any]) -> dict[str, Any]:
    """Where names collide, keep the record's value as `record_NAME`, unless it is the whole transcript or a list."""
    columns = record_columns | item
    for name in item:
        value = record_columns.get(name, item[name])
        if value != item[name] and name != "text" and not isinstance(value, list | dict):
            while name in columns:
                name = f"record_{name}"
            columns[name] = value
    return columns
