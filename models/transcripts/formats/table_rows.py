"""Conversion of rows of text cells to records, shared by the delimited and Excel readers."""

from functools import lru_cache
from itertools import chain, groupby

from models.errors import InvalidRecordError
from models.io.escaping import unescape_cells
from models.records.coercion import normalize_column_name
from models.transcripts.columns import ColumnMatcher
from models.transcripts.source import SourceRecord

MAX_HEADER_SEARCH_ROWS = 20  # a title and blank rows may precede the header
MAX_ROW_CHARACTERS = 1 << 22
_MAX_TITLE_LENGTH_DIFFERENCE = 3  # between a repeated header's title and its field name

_normalize_short_text = lru_cache(4096)(normalize_column_name)

type RowBatch = list[SourceRecord]  # each value is the list of a row's cells


def convert_rows(header: list[str], rows: RowBatch, columns: ColumnMatcher) -> list[SourceRecord]:
    """Key the cells of `rows` by the names in `header`, in place. Return all but blank rows and repeated headers."""
    text_index = next(index for index, name in enumerate(header) if name in columns.text_columns)
    column_count = len(header)
    max_title_length = len(header[text_index]) + _MAX_TITLE_LENGTH_DIFFERENCE
    text_key = _normalize_short_text(header[text_index])
    for row in rows:
        cells = row.value
        if cells is None:
            continue
        text = cells[text_index] if text_index < len(cells) else None
        if (not text or text.isspace()) and not "".join(cells).strip():
            row.value = None
        elif text is None or (len(cells) > column_count and any(map(str.strip, cells[column_count:]))):
            message = f"{len(cells)} cells under {column_count} columns; quote text that contains the delimiter"
            row.error = InvalidRecordError("wrong_type", message)
            row.value = None
        elif len(text) <= max_title_length and _normalize_short_text(text) == text_key:
            row.value = None if _is_repeated_header(cells, header, columns) else cells
    valid_records = [row for row in rows if row.value is not None]
    groups = groupby([record.value for record in valid_records], len)
    values = chain.from_iterable(_build_dicts(header, text_index, list(group)) for _, group in groups)
    for record, value in zip(valid_records, values, strict=True):
        record.value = value
    return rows if len(valid_records) == len(rows) else [row for row in rows if row.value is not None or row.error]


def _build_dicts(header: list[str], text_index: int, rows: list[list[str]]) -> list[dict[str, str | None]]:
    """Convert `rows` of equal length. Working by column is several times faster than by cell."""
    names = header[: len(rows[0])]
    empty_value: dict[str, str | None] = dict.fromkeys(filter(None, names))
    values = [empty_value.copy() for _ in rows]
    for index, (name, cells) in enumerate(zip(names, zip(*rows, strict=True), strict=False)):
        if name and any(cells):
            column = cells if index == text_index else list(map(str.strip, cells))  # the text keeps its whitespace
            for value, cell in zip(values, unescape_cells(column), strict=True):
                if cell:
                    value[name] = cell
    return values


def _is_repeated_header(cells: list[str], header: list[str], columns: ColumnMatcher) -> bool:
    """Return whether `cells` repeats the header, as in concatenated files. In one column, it may be an utterance."""
    return len(header) > 1 and list(map(columns.resolve_name, cells)) == header
