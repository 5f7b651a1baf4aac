"""File format detection from the extension and the leading bytes."""

import posixpath
from enum import Enum, auto
from itertools import islice

import regex

from models.records.utterance import MAX_RECORD_BYTES
from models.transcripts.columns import ColumnMatcher
from models.transcripts.formats.delimited import is_table
from models.transcripts.formats.table_rows import MAX_HEADER_SEARCH_ROWS
from models.transcripts.formats.text_lines import TIMING_LINE

STDIN_PATH = "-"
GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
SAMPLE_BYTES = 1 << 16


class FileFormat(Enum):
    """The supported file formats. SGD is a kind of `JSON`, and Switchboard a kind of `PLAIN_TEXT`."""

    JSONL = auto()
    JSON = auto()
    DELIMITED = auto()
    EXCEL = auto()
    PARQUET = auto()
    SUBTITLES = auto()
    PLAIN_TEXT = auto()


_PARQUET_MAGIC = b"PAR1\x15"
_EXCEL_EXTENSIONS = (".xlsx", ".xlsm", ".xls")
_TEXT_FORMATS_BY_EXTENSION = {
    ".json": FileFormat.JSON,
    ".csv": FileFormat.DELIMITED,
    ".tsv": FileFormat.DELIMITED,
    ".vtt": FileFormat.SUBTITLES,
    ".srt": FileFormat.SUBTITLES,
    ".sbv": FileFormat.SUBTITLES,
}
_JSON_DOCUMENT = regex.compile(r"\s*(\[\s*[{\]]|\[\s*$|\{[ \r]*\n)")
_JSON_OBJECT = regex.compile(r'\s*\{\s*["}]')
_JSONL_FIRST_LINE = regex.compile(r"\s*\{[^\n]*\}[ \t\r]*\n\s*\S")  # a complete object, followed by more input
_COMPLETE_OBJECT_LINE = regex.compile(rb'(?m)^(?:\xef\xbb\xbf)?[ \t]*+\{[ \t]*+"[^\n]*\}[ \t\r]*+\n')


def split_extension(path: str) -> tuple[str, str]:
    """Return `path` without its extension, and the extension. Neither includes a final `.gz`."""
    root, extension = posixpath.splitext(path)
    return posixpath.splitext(root) if extension.lower() == ".gz" else (root, extension)


def is_sample_complete(sample: bytes) -> bool:
    """Return whether the leading bytes suffice to detect the format. JSON Lines from a pipe must not wait for more."""
    has_object_line = b"{" in sample and _COMPLETE_OBJECT_LINE.search(sample, endpos=SAMPLE_BYTES)
    if has_object_line or len(sample) > MAX_RECORD_BYTES:
        return True
    return len(sample) >= SAMPLE_BYTES and b"\n" in sample


def detect_binary_format(path: str, sample: bytes) -> FileFormat | None:
    """Return the format of a Parquet file or a workbook, and None for text."""
    extension = _get_extension(path)
    if extension == ".parquet" or sample.startswith(_PARQUET_MAGIC):  # also .pq, .parquet.gzip or no extension
        return FileFormat.PARQUET
    if extension in _EXCEL_EXTENSIONS or sample.startswith(ZIP_MAGIC):
        return FileFormat.EXCEL
    return None


def detect_text_format(path: str, sample: bytes, columns: ColumnMatcher) -> FileFormat:
    """Return the format of the text file at `path`. The content decides for standard input and for `.txt`."""
    text = sample[:SAMPLE_BYTES].decode("utf-8-sig", errors="replace")
    extension = _get_extension(path)
    if path == STDIN_PATH or extension == ".txt":
        is_long_document = len(sample) > MAX_RECORD_BYTES and b"\n" not in sample[:MAX_RECORD_BYTES]
        file_format = FileFormat.JSON if is_long_document and text[:1] == "{" else _detect_by_content(text, columns)
    elif extension == ".jsonl" and _JSON_DOCUMENT.match(text):
        file_format = FileFormat.JSON
    else:
        file_format = _TEXT_FORMATS_BY_EXTENSION.get(extension, FileFormat.JSONL)
    if file_format is FileFormat.JSON and _JSONL_FIRST_LINE.match(text):
        return FileFormat.JSONL
    return file_format


def _get_extension(path: str) -> str:
    return split_extension(path)[1].lower()


def _detect_by_content(text: str, columns: ColumnMatcher) -> FileFormat:
    if _JSON_DOCUMENT.match(text):
        return FileFormat.JSON
    if _JSON_OBJECT.match(text):
        return FileFormat.JSONL
    lines = list(islice(filter(str.strip, text.splitlines()), MAX_HEADER_SEARCH_ROWS))
    if is_table(lines, columns):
        return FileFormat.DELIMITED
    if text.startswith("WEBVTT") or any(TIMING_LINE.match(line) for line in map(str.strip, lines) if line[0].isdigit()):
        return FileFormat.SUBTITLES
    object_count = sum(1 for line in lines if "{" in line and _JSON_OBJECT.match(line))
    if 2 * object_count >= len(lines):  # JSON Lines after an invalid line
        return FileFormat.JSONL
    return FileFormat.PLAIN_TEXT
