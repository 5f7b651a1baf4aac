"""JSON documents: an array of records or a single record, parsed one record at a time."""

import json
from collections.abc import Iterator
from typing import TextIO

import orjson
import regex

from models.errors import InvalidRecordError, TurnstreamError
from models.transcripts.source import SourceRecord

MAX_RECORD_CHARACTERS = 1 << 26
MIN_READ_CHARACTERS = 1 << 18
_SEPARATORS = regex.compile(r"[\s,]*")
_DECODER = json.JSONDecoder()


class _TextBuffer:
    """A sliding window over a text file. `text[position:]` has been read but not consumed."""

    def __init__(self, file: TextIO) -> None:
        self.text = ""
        self.position = 0
        self._file = file
        self._discarded_line_count = 0

    def read_more(self) -> bool:
        """Discard the consumed text and at least double the remainder. Return False at the end of the file."""
        self._discarded_line_count += self.text.count("\n", 0, self.position)
        remainder = self.text[self.position :]
        chunk = self._file.read(max(MIN_READ_CHARACTERS, len(remainder)))
        self.text = remainder + chunk
        self.position = 0
        return bool(chunk)

    def skip_separators(self) -> str:
        """Consume whitespace and commas. Return the next character, or an empty string at the end of the file."""
        while True:
            separators = _SEPARATORS.match(self.text, self.position)
            if separators:
                self.position = separators.end()
            if self.position < len(self.text) or not self.read_more():
                return self.text[self.position : self.position + 1]

    def get_line_number(self, position: int) -> int:
        return self._discarded_line_count + self.text.count("\n", 0, position) + 1


def read_json_array(file: TextIO, path: str) -> Iterator[SourceRecord]:
    """Yield the elements of each top-level array, and each top-level value that is not an array."""
    buffer = _TextBuffer(file)
    is_in_array = False
    record_number = 0
    while character := buffer.skip_separators():
        expected_bracket = "]" if is_in_array else "["
        if character == expected_bracket:
            buffer.position += 1
            is_in_array = not is_in_array
        else:
            record_number += 1
            yield _parse_record(_consume_value(buffer, path), f"record {record_number}")
    if is_in_array:
        raise TurnstreamError(f"{path} ends inside a JSON array; the file may be truncated")


def _parse_record(text: str, location: str) -> SourceRecord:
    try:
        return SourceRecord(location, orjson.loads(text), size=len(text))
    except orjson.JSONDecodeError as error:
        return SourceRecord(location, error=InvalidRecordError("not_json", f"not JSON: {error.msg}"))


def _consume_value(buffer: _TextBuffer, path: str) -> str:
    """Return the text of the next JSON value. The standard library finds its end, which orjson cannot report."""
    while True:
        try:
            _, end = _DECODER.raw_decode(buffer.text, buffer.position)
        except json.JSONDecodeError as error:
            message = f"line {buffer.get_line_number(error.pos)}: not JSON: {error.msg}"
            if len(buffer.text) - buffer.position > MAX_RECORD_CHARACTERS:
                message += f", or one record is over the limit of {MAX_RECORD_CHARACTERS} characters"
            elif buffer.read_more():
                continue
        except RecursionError, ValueError:
            line_number = buffer.get_line_number(buffer.position)
            message = f"line {line_number}: the record is nested too deeply, or has a number with too many digits"
        else:
            text = buffer.text[buffer.position : end]
            buffer.position = end
            return text
        raise TurnstreamError(f"{path}, {message}")
