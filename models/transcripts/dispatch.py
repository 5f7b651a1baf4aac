"""Decompression and decoding of an open file, and dispatch to the reader of its format."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from io import BufferedIOBase, BufferedReader, TextIOWrapper
from itertools import chain
from typing import IO, cast

from models.errors import TurnstreamError
from models.transcripts.cells import RowCoercer
from models.transcripts.detection import (
    GZIP_MAGIC,
    FileFormat,
    detect_binary_format,
    detect_text_format,
    is_sample_complete,
)
from models.transcripts.encoding import UTF16_BOMS, transcode_chunks, transcode_detected
from models.transcripts.formats.delimited import read_delimited
from models.transcripts.formats.json_array import read_json_array
from models.transcripts.formats.jsonl import read_jsonl
from models.transcripts.formats.parquet import read_parquet
from models.transcripts.formats.sgd import is_sgd, read_sgd
from models.transcripts.formats.switchboard import is_switchboard, read_switchboard
from models.transcripts.formats.text_lines import load_lines
from models.transcripts.source import ReadContext, SourceBatch, SourceRecord, batch_records, merge_blocks
from models.transcripts.streams import ChunkReader, Chunks, decompress_gzip, limit_line_length, read_chunks

MAX_LINE_BYTES = 1 << 22
MAX_JSONL_LINE_BYTES = 1 << 26  # a shorter line that is over the record limit costs only that record
_SWITCHBOARD_SAMPLE_LINES = 20
_MAX_NUL_FRACTION = 0.25  # of text without a byte-order mark; UTF-16 has about half


def read_file(file: BufferedIOBase, context: ReadContext) -> Iterator[SourceBatch]:
    """Yield batches of the records in `file`, which may be gzip-compressed. The caller closes it."""
    magic, chunks = _peek_chunks(read_chunks(file), lambda sample: len(sample) >= len(GZIP_MAGIC))
    is_compressed = magic.startswith(GZIP_MAGIC)
    if is_compressed:
        chunks = decompress_gzip(chunks, context.path, is_pipe=not file.seekable())
    sample, chunks = _peek_chunks(chunks, is_sample_complete)
    binary_format = detect_binary_format(context.path, sample)
    if binary_format is None:
        yield from _read_text_file(sample, chunks, context)
        return
    with ExitStack() as cleanup:
        seekable_file = cast(IO[bytes], file)
        if is_compressed or not (isinstance(file, BufferedReader) and file.seekable()):
            seekable_file = cleanup.enter_context(tempfile.TemporaryFile())
            seekable_file.writelines(chunks)
        if binary_format is FileFormat.EXCEL:
            from models.transcripts.formats.excel import read_excel  # openpyxl is slow to import

            batches = read_excel(seekable_file, context)
        else:
            batches = batch_records(read_parquet(seekable_file, context))
        yield from _coerce_batches(batches, context)


def _peek_chunks(chunks: Chunks, is_complete: Callable[[bytes], bool]) -> tuple[bytes, Chunks]:
    """Return leading bytes that satisfy `is_complete`, or else all bytes, and a stream of the whole content."""
    sample = b""
    for chunk in chunks:
        sample += chunk
        if is_complete(sample):
            break
    return sample, chain([sample] if sample else [], chunks)


def _read_text_file(sample: bytes, chunks: Chunks, context: ReadContext) -> Iterator[SourceBatch]:
    encoding = context.encoding or ("utf-16" if sample.startswith(UTF16_BOMS) else None)
    if encoding:
        sample, chunks = _peek_chunks(transcode_chunks(chunks, encoding), is_sample_complete)
    if sample.count(0) > _MAX_NUL_FRACTION * len(sample):
        raise TurnstreamError(f"{context.path} is binary, or needs an --encoding such as utf-16-le")
    file_format = detect_text_format(context.path, sample, context.columns)
    if file_format is FileFormat.JSONL:  # JSON is UTF-8, so an invalid byte costs one record
        return read_jsonl(limit_line_length(chunks, context.path, MAX_JSONL_LINE_BYTES))
    if not encoding:
        chunks = transcode_detected(chunks, context)
    if file_format is FileFormat.JSON:
        records = read_json_array(_open_text(chunks), context.path)
        return batch_records(records if context.columns.mapper else _expand_if_sgd(records))
    chunks = limit_line_length(chunks, context.path, MAX_LINE_BYTES)
    if file_format is FileFormat.DELIMITED:
        return merge_blocks(_coerce_batches(read_delimited(_open_text(chunks, newline=""), context), context))
    lines = load_lines(chunks, context.path)
    if file_format is FileFormat.SUBTITLES:
        from models.transcripts.formats.subtitles import read_subtitles  # its patterns are slow to compile

        return batch_records(read_subtitles(lines, context))
    if is_switchboard(lines[:_SWITCHBOARD_SAMPLE_LINES]):
        return batch_records(read_switchboard(lines, context.stem))
    from models.transcripts.formats.plain_text import read_plain_text  # its patterns are slow to compile

    return batch_records(read_plain_text(lines, context))


def _open_text(chunks: Chunks, newline: str | None = None) -> TextIOWrapper:
    return TextIOWrapper(BufferedReader(ChunkReader(chunks)), "utf-8-sig", newline=newline)


def _coerce_batches(batches: Iterator[list[SourceRecord]], context: ReadContext) -> Iterator[list[SourceRecord]]:
    coercer = RowCoercer(context.columns, context.path)
    for batch in filter(None, batches):
        coercer.coerce_rows([record.value for record in batch if record.error is None])
        yield batch


def _expand_if_sgd(records: Iterator[SourceRecord]) -> Iterator[SourceRecord]:
    first_record = next(records, None)
    if first_record is None:
        return records
    records = chain([first_record], records)
    return read_sgd(records) if is_sgd(first_record.value) else records
