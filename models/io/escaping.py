"""Escaping of untrusted text against terminal control sequences and spreadsheet formula injection."""

import csv
from collections.abc import Iterable, Sequence
from types import SimpleNamespace

import msgspec
import regex

UTF8_BOM = b"\xef\xbb\xbf"  # without it, Excel decodes a CSV file with the locale's code page
_CONTROL_CHARACTER = regex.compile(r"[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]")
_INLINE_CONTROL_CHARACTER = regex.compile(r"(?!\r?\n)[\p{Cc}\p{Bidi_Control}]")
_FORMULA_PREFIX = regex.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r\n])")


def escape_terminal_text(line: str) -> str:
    """Replace control characters, line separators and bidirectional controls with spaces; strip trailing whitespace."""
    return _CONTROL_CHARACTER.sub(" ", line).rstrip()


def escape_terminal_lines(text: str) -> str:
    """Replace control characters, except line breaks, with JSON's escape sequences for them."""
    return _INLINE_CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def escape_cell(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, and encode lists and dicts as JSON."""
    if isinstance(cell, str):
        return f"'{cell}" if not cell[:1].isalnum() and _FORMULA_PREFIX.match(cell) else cell
    return msgspec.json.encode(cell).decode() if isinstance(cell, (list, dict)) else cell


def unescape_cells(cells: Sequence[str]) -> Sequence[str]:
    """Remove the apostrophes that `escape_cell` added, if any."""
    if "\n'" not in "\n".join(["", *cells]):
        return cells
    return [cell[1:] if cell[:1] == "'" and _FORMULA_PREFIX.match(cell) else cell for cell in cells]


def encode_csv_rows(rows: Iterable[Iterable[object]]) -> list[bytes]:
    """Encode each row as one UTF-8 CSV line with escaped cells.

    Text is always quoted. Otherwise a spreadsheet whose locale uses another delimiter could split a cell at a formula.
    """
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(escape_cell, row) for row in rows)
    return list(map(str.encode, lines))
