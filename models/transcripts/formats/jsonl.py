"""JSON Lines."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain, count

import orjson

from models.errors import InvalidRecordError
from models.records.utterance import MAX_RECORD_BYTES, parse_json_record
from models.transcripts.source import SourceBatch, SourceRecord
from models.transcripts.streams import Chunks

_BLOCK_LINES = 256
# A longer line is truncated to bound memory. It still exceeds the record limit after a BOM is removed.
_MAX_LINE_BYTES = MAX_RECORD_BYTES + len(codecs.BOM_UTF8) + 1


def read_jsonl(chunks: Chunks) -> Iterator[SourceBatch]:
    """Yield one batch per chunk, so that lines from a pipe are labelled as they arrive."""
    first_line_number = 1
    for lines in _split_lines(chunks):
        if any(lines):
            blocks = batched(lines, _BLOCK_LINES, strict=False)
            yield chain.from_iterable(map(_parse_lines, blocks, count(first_line_number, _BLOCK_LINES), strict=False))
        first_line_number += len(lines)


def _parse_lines(lines: Sequence[bytes], first_line_number: int) -> list[SourceRecord]:
    locations = [f"line {number}" for number in range(first_line_number, first_line_number + len(lines))]
    if max(map(len, lines)) <= MAX_RECORD_BYTES:
        with suppress(orjson.JSONDecodeError):  # the common case, without a Python call for each line
            return list(map(SourceRecord, locations, map(orjson.loads, lines), strict=True))
    batch = []
    for location, line in zip(locations, lines, strict=True):
        line = line.removeprefix(codecs.BOM_UTF8)
        if line and not line.isspace():
            try:
                batch.append(SourceRecord(location, parse_json_record(line)))
            except InvalidRecordError as error:
                batch.append(SourceRecord(location, error=error))
    return batch


def _split_lines(chunks: Chunks) -> Iterator[list[bytes]]:
    partial_line = b""
    for chunk in chunks:
        lines = chunk.split(b"\n")
        lines[0] = partial_line + lines[0]
        partial_line = lines.pop()[:_MAX_LINE_BYTES]
        yield lines
    yield [partial_line]
