"""The types that every format reader receives and yields."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import msgspec

from models.errors import InvalidRecordError
from models.transcripts.columns import ColumnMatcher

BATCH_SIZE = 4096  # records
MAX_BATCH_CHARACTERS = 1 << 23
_MAX_BLOCKS_PER_BATCH = 16
SKIPPED_LINES_NOTICE = "lines skipped as headers or notices"

# A batch may be lazy, and must be consumed before the next one is requested. Records are then parsed and validated in
# blocks that fit the CPU cache, which is a third faster.
type SourceBatch = Iterable[SourceRecord]


class SourceRecord(msgspec.Struct, gc=False):
    """One record of a file, before mapping and validation.

    Attributes:
        location: The position in the file, such as `line 7`. It becomes part of the event ID.
        value: The deserialized record, or None if `error` is set.
        error: The reason why the record could not be deserialized. The rest of the file is still readable.
        size: The approximate number of characters in `value`, in formats that are streamed.
    """

    location: str
    value: Any = None
    error: InvalidRecordError | None = None
    size: int = 0


@dataclass(frozen=True, kw_only=True)
class ReadContext:
    """What a format reader knows about its file.

    Attributes:
        path: The file's path, or `-` for standard input.
        stem: The conversation ID in formats with one conversation per file.
        columns: The header matcher for tabular formats.
        encoding: The encoding that the user specified, or None to detect it.
        notices: Counts by description of what the user must be told, shared by all files of the input.
    """

    path: str
    stem: str
    columns: ColumnMatcher
    encoding: str | None
    notices: Counter[str]


def batch_records(records: Iterable[SourceRecord]) -> Iterator[list[SourceRecord]]:
    """Group `records` into lists that end at `BATCH_SIZE` records or `MAX_BATCH_CHARACTERS`."""
    batch = []
    batch_characters = 0
    for record in records:
        batch.append(record)
        batch_characters += record.size
        if len(batch) >= BATCH_SIZE or batch_characters >= MAX_BATCH_CHARACTERS:
            yield batch
            batch = []
            batch_characters = 0
    if batch:
        yield batch


def merge_blocks(blocks: Iterator[list[SourceRecord]]) -> Iterator[SourceBatch]:
    """Group `blocks` into lazy batches that end after `BATCH_SIZE` records or `_MAX_BLOCKS_PER_BATCH`."""

    def iter_batch_blocks(first_block: list[SourceRecord]) -> Iterator[list[SourceRecord]]:
        record_count = 0
        for block in chain([first_block], islice(blocks, _MAX_BLOCKS_PER_BATCH - 1)):
            yield block
            record_count += len(block)
            if record_count >= BATCH_SIZE:
                return

    return (chain.from_iterable(iter_batch_blocks(block)) for block in blocks)
