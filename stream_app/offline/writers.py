"""Rendering of events as JSON Lines, CSV or a text table, and the files that the lines are written to."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from gzip import GzipFile
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import msgspec

from models.io.atomic import open_atomic
from models.io.escaping import UTF8_BOM, encode_csv_rows, escape_terminal_lines, escape_terminal_text

type Event = Mapping[str, Any]

GZIP_LEVEL = 3
MIN_DISPLAYED_ATTENTION = 0.1
_TABLE_COLUMN_WIDTHS = {"conversation_id": 16, "turn": 4, "speaker": 9, "act": 14, "topic": 21, "text": 0}
_SUMMARY_COLUMN_WIDTHS = {"conversation_id": 16, "turn_count": 10, "topic": 21, "act_counts": 0}
_encode_json_lines = msgspec.json.Encoder().encode_lines


class Renderer(NamedTuple):
    """A line-oriented output format: its header, and a function that renders one line per event."""

    header: bytes
    render_lines: Callable[[Iterable[Event]], list[bytes]]


def create_renderer(output_format: str, columns: Sequence[str] = ()) -> Renderer:
    """Return the renderer of `output_format`: `jsonl`, `table`, `summary_table`, or `csv` with `columns`."""
    match output_format:
        case "jsonl":
            return Renderer(b"", _render_json_lines)
        case "table":
            titles = {name: name.removesuffix("_id") for name in _TABLE_COLUMN_WIDTHS}
            return Renderer(_render_table_line(titles), _render_table_lines)
        case "summary_table":
            titles = {name: name.removesuffix("_id") for name in _SUMMARY_COLUMN_WIDTHS}
            return Renderer(_format_table_line(titles, _SUMMARY_COLUMN_WIDTHS), _render_summary_lines)
        case "csv":
            [header] = encode_csv_rows([columns])
            return Renderer(UTF8_BOM + header, partial(_render_csv_lines, columns))
    raise ValueError(f"output_format must be jsonl, table or csv, not {output_format!r}")


def write_lines(lines: Iterable[bytes], file: IO[bytes] | None = None) -> None:
    """Write `lines` to `file`, by default standard output, and flush it. A terminal gets no control characters."""
    file = file or sys.stdout.buffer
    data = b"".join(lines)
    file.write(escape_terminal_lines(data.decode()).encode() if file.isatty() else data)
    file.flush()


@contextmanager
def open_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Open `path` for an atomic write, compressed if it ends in `.gz`. None and `-` select standard output."""
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        return
    with open_atomic(path) as file:
        if path.suffix.lower() == ".gz":
            with GzipFile(path.name, "wb", GZIP_LEVEL, file) as compressed_file:
                yield cast(IO[bytes], compressed_file)
        else:
            yield file


def _render_json_lines(events: Iterable[Event]) -> list[bytes]:
    return _encode_json_lines(events).splitlines(keepends=True)  # JSON escapes line breaks


def _render_csv_lines(columns: Sequence[str], events: Iterable[Event]) -> list[bytes]:
    return encode_csv_rows(map(event.get, columns) for event in events)


def _render_table_lines(events: Iterable[Event]) -> list[bytes]:
    return [_render_table_line(event) for event in events]


def _render_table_line(event: Event) -> bytes:
    annotated_tokens = (
        f"{token}[{weight:.0%}]" if weight >= MIN_DISPLAYED_ATTENTION else token
        for token, weight in event.get("attention", ())
    )
    text = " ".join(annotated_tokens) or event.get("text") or ""
    values = {**event, "act": event.get("act_name", event.get("act")), "text": text}
    return _format_table_line(values, _TABLE_COLUMN_WIDTHS)


def _render_summary_lines(summaries: Iterable[Event]) -> list[bytes]:
    lines = []
    for summary in summaries:
        counts: Counter[str] = Counter(summary["act_counts"])
        act_counts = ", ".join(f"{act} {count}" for act, count in counts.most_common())
        lines.append(_format_table_line({**summary, "act_counts": act_counts}, _SUMMARY_COLUMN_WIDTHS))
    return lines


def _format_table_line(values: Event, widths: Mapping[str, int]) -> bytes:
    cells = (str("-" if values.get(name) is None else values[name]).ljust(width) for name, width in widths.items())
    return f"{escape_terminal_text(' '.join(cells))}\n".encode()
