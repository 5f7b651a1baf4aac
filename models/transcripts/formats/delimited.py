"""CSV, TSV and other delimited text with a header row."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TextIO

from models.errors import InvalidRecordError, TurnstreamError
from models.records.coercion import normalize_column_name
from models.records.utterance import MAX_RECORD_BYTES
from models.transcripts.columns import ColumnMatcher
from models.transcripts.formats.table_rows import MAX_HEADER_SEARCH_ROWS, MAX_ROW_CHARACTERS, RowBatch, convert_rows
from models.transcripts.source import ReadContext, SourceRecord

BLOCK_CHARACTERS = 1 << 15
_DELIMITERS = ",;\t|"
_MAX_HEADER_CHARACTERS = 100_000
_MAX_REPARSED_LINES = 2_000_000  # beyond the file's own lines; unpaired quotes could otherwise take quadratic time


class _Header(NamedTuple):
    line_number: int
    delimiter: str
    names: list[str]


def is_table(lines: Sequence[str], columns: ColumnMatcher) -> bool:
    """Return whether the leading `lines` of a file whose name does not give its format contain a header row."""
    content = normalize_column_name("\n".join(lines))
    if not any(normalize_column_name(name) in content for name in columns.text_columns):
        return False  # much faster than splitting each line
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            names = list(map(columns.resolve_name, _split_titles(line, delimiter)))
            if set(columns.text_columns).isdisjoint(names):
                continue
            # A sentence can contain `, text`, so that alone is a header only in the first line.
            if len(set(filter(columns.is_known_column, names))) > 1 or (index == 0 and ":" not in line):
                return True
    return False


def read_delimited(file: TextIO, context: ReadContext) -> Iterator[list[SourceRecord]]:
    """Yield blocks of the rows after the header: the first line that has a text column under one of the delimiters."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    leading_lines = list(islice(file, MAX_HEADER_SEARCH_ROWS))
    header = _find_header(leading_lines, context)
    is_padded = f"{header.delimiter} " in leading_lines[header.line_number - 1]
    parser = _RowParser(header, context.path, is_padded=is_padded)
    for rows in parser.parse_blocks(leading_lines[header.line_number :], file):
        yield convert_rows(header.names, rows, context.columns)


def _split_titles(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:_MAX_HEADER_CHARACTERS]], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(lines: list[str], context: ReadContext) -> _Header:
    """Prefer a header of several columns, because a single title may be a heading above the table."""
    candidate_titles: list[str] = []  # for the error message
    single_column_header = None
    for line_number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            titles = _split_titles(line, delimiter)
            names = context.columns.match_header(titles, f"{context.path}, line {line_number}")
            if names and len(names) > 1:
                return _Header(line_number, delimiter, names)
            if names and not single_column_header:
                single_column_header = _Header(line_number, "\t", names)  # with one column, a comma is text
            if len(candidate_titles) <= 1:
                candidate_titles = max(candidate_titles, titles, key=len)
    if single_column_header:
        return single_column_header
    raise context.columns.build_missing_header_error(context.path, candidate_titles)


class _RowParser:
    """Splits lines into rows. After an unpaired quotation mark, it resumes at the next line."""

    def __init__(self, header: _Header, path: str, *, is_padded: bool) -> None:
        self._header = header
        self._path = path
        self._is_padded = is_padded
        self._first_line_number = header.line_number + 1  # of `_lines`
        self._lines: list[str] = []
        self._index = 0  # of the first line of the next row
        self._reparsed_line_count = 0

    def parse_blocks(self, leading_lines: list[str], file: TextIO) -> Iterator[RowBatch]:
        """Yield each block's rows. A row's location is its first line; a quoted cell can span several lines."""
        self._lines = leading_lines
        is_last_block = False
        while not is_last_block:
            remaining_lines = self._lines[self._index :]
            # An incomplete row is parsed again with each block, so the block size doubles.
            block = file.readlines(max(BLOCK_CHARACTERS, sum(map(len, remaining_lines))))
            is_last_block = not block
            self._first_line_number += self._index
            self._lines = remaining_lines + block
            self._index = 0
            rows: RowBatch = []
            while self._index < len(self._lines):
                end_index = self._append_valid_rows(rows)
                if self._index == len(self._lines) or (not is_last_block and self._may_continue(end_index)):
                    break
                rows.append(self._recover_row(end_index))
            yield rows

    def _append_valid_rows(self, rows: RowBatch) -> int:
        """Append the rows up to the first invalid one. Return the index after the last line that was examined."""
        lines = self._lines
        start_index = self._index
        reader = csv.reader(
            map(lines.__getitem__, range(start_index, len(lines))) if start_index else lines,
            delimiter=self._header.delimiter,
            skipinitialspace=self._is_padded,
            strict=True,
        )
        first_line_number = self._first_line_number
        index = start_index
        with suppress(csv.Error):
            for cells in reader:
                end_index = start_index + reader.line_num
                if end_index - index > 1 and self._has_absorbed_rows(lines[index:end_index]):
                    break
                rows.append(SourceRecord(f"line {first_line_number + index}", cells))
                index = end_index
        self._index = index
        return start_index + reader.line_num

    def _may_continue(self, end_index: int) -> bool:
        """Return whether the current row may be valid once the next block has been read."""
        return end_index == len(self._lines) and sum(map(len, self._lines[self._index :])) <= MAX_ROW_CHARACTERS

    def _has_absorbed_rows(self, lines: list[str]) -> bool:
        """Return whether two stray quotation marks have made one row of `lines` that are each a row."""
        delimiter = self._header.delimiter
        delimiter_count = len(self._header.names) - 1
        if not delimiter_count or any(line.count(delimiter) < delimiter_count for line in lines if line.strip()):
            return False
        return delimiter == "\t" or lines[0].partition(delimiter)[0] == lines[1].partition(delimiter)[0]

    def _recover_row(self, end_index: int) -> SourceRecord:
        """Consume one line with an unpaired quotation mark, which is plain text in a TSV and an error otherwise."""
        line_number = self._first_line_number + self._index
        line = self._lines[self._index]
        self._index += 1
        self._reparsed_line_count += end_index - self._index
        if self._reparsed_line_count > _MAX_REPARSED_LINES + line_number:
            raise TurnstreamError(f"{self._path}, line {line_number}: too many quotation marks are unpaired")
        location = f"line {line_number}"
        if len(line) > MAX_RECORD_BYTES:
            message = f"the row is over the limit of {MAX_RECORD_BYTES} characters"
            return SourceRecord(location, error=InvalidRecordError("too_large", message))
        if self._header.delimiter == "\t":
            return SourceRecord(location, line.rstrip("\r\n").split("\t"))
        message = 'a quotation mark is unpaired; inside a quoted cell, write it twice ("")'
        return SourceRecord(location, error=InvalidRecordError("wrong_type", message))
