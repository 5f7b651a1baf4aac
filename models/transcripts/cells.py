"""Coercion of the cells of tabular input: CSV, Excel, Parquet and data frames."""

from collections.abc import Sequence
from typing import Any

import regex

from models.errors import TurnstreamError
from models.records.coercion import parse_boolean
from models.transcripts.columns import ColumnMatcher

type Row = dict[str, Any]

_SPREADSHEET_DIGITS = 15  # a spreadsheet replaces further digits with zeros
_MAX_REMEMBERED_IDS = 10_000
_NUMBER_TYPES = frozenset((int, float))
_FLOAT_INTEGER = regex.compile(r"(-?[0-9]+)[.,](?:00?|0{4,})")  # three zeros may be a group of thousands
_SCIENTIFIC_NUMBER = regex.compile(r"[0-9](?:[.,][0-9]+)?[Ee]\+[1-9][0-9]+")
_ZERO_PADDED_NUMBER = regex.compile(rf"[0-9]{{{_SPREADSHEET_DIGITS}}}0+")


class RowCoercer:
    """Restores the values of one table that a spreadsheet or a float column has changed."""

    def __init__(self, columns: ColumnMatcher, table_name: str) -> None:
        self._columns = columns
        self._table_name = table_name
        self._identifier_fields = ["conversation_id", "utterance_id", "speaker"]
        if columns.mapper and columns.mapper.has_tenants:
            self._identifier_fields.append("tenant")
        self._has_end_times = False
        self._row_hashes_by_id: dict[str, int] = {}

    def coerce_rows(self, rows: Sequence[Row]) -> None:
        """Coerce `rows` in place. Raise if a conversation ID has lost digits."""
        for field_name in self._identifier_fields:
            for column in self._columns.list_source_columns(field_name):
                self._coerce_identifiers(rows, column, field_name)
        self._coerce_ends([row for row in rows if row.get("end") is not None])
        for column in self._columns.text_columns:
            for row in rows:
                if type(row.get(column)) in _NUMBER_TYPES:
                    row[column] = str(row[column])

    def _coerce_identifiers(self, rows: Sequence[Row], column: str, field_name: str) -> None:
        if not _has_changed_number([value for row in rows if type(value := row.get(column)) is str]):
            return
        for row in rows:
            value = row.get(column)
            if type(value) is not str:
                continue
            if match := _FLOAT_INTEGER.fullmatch(value):
                row[column] = match[1]
            elif field_name == "conversation_id" and _SCIENTIFIC_NUMBER.fullmatch(value):
                raise TurnstreamError(
                    f"{self._table_name}: a spreadsheet has rounded `{column}` to {value}, which merges "
                    "conversations; export the data again with that column formatted as text"
                )
            elif field_name == "utterance_id" and self._is_rounded_id(value, row):
                row[column] = None

    def _is_rounded_id(self, utterance_id: str, row: Row) -> bool:
        """Return whether the ID has lost digits. Trailing zeros prove that only if a different row has the same ID."""
        if not _ZERO_PADDED_NUMBER.fullmatch(utterance_id):
            return _SCIENTIFIC_NUMBER.fullmatch(utterance_id) is not None
        if len(self._row_hashes_by_id) >= _MAX_REMEMBERED_IDS:
            self._row_hashes_by_id.clear()
        row_hash = hash(repr(row))
        return self._row_hashes_by_id.setdefault(utterance_id, row_hash) != row_hash

    def _coerce_ends(self, rows: Sequence[Row]) -> None:
        """Convert `end` to a boolean. In a column that has other numbers, 0 and 1 are times too."""
        cells = [str(row["end"]).strip().removesuffix(".0") for row in rows]
        if not self._has_end_times:
            self._has_end_times = any(cell[:1].isdigit() and parse_boolean(cell) is None for cell in cells)
        for row, cell in zip(rows, cells, strict=True):
            is_end = parse_boolean(cell) if cell else False
            if is_end is not None and not (self._has_end_times and cell.isdigit()):
                row["end"] = is_end


def _has_changed_number(cells: list[str]) -> bool:
    """Search a whole column at once, which excludes most columns far faster than matching each cell."""
    column_text = "\n".join(cells)
    # Searching for one character is much faster than for two.
    if "+" in column_text or any(mark in column_text and f"{mark}0" in column_text for mark in ".,"):
        return True
    return max(map(len, filter(str.isdigit, cells)), default=0) > _SPREADSHEET_DIGITS
