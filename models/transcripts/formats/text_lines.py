"""Loading of a text file that is one conversation, whose layout is inferred from all its lines."""

from collections.abc import Sequence
from io import BytesIO, TextIOWrapper

import regex

from models.errors import TurnstreamError
from models.transcripts.source import SourceRecord
from models.transcripts.streams import Chunks
from models.transcripts.time_order import TimedTurn, has_backward_step, order_conversation

MAX_LINES = 2_000_000
MAX_BYTES = 1 << 26
_TIME = r"(?:\d{1,9}:)?\d\d?:\d\d?(?:[.,:]\d{1,9})?"
TIMING_LINE = regex.compile(
    rf"(?P<start>{_TIME})\s*+(?:-{{1,2}}\s?>|→)\s*+\d|(?P<start>\d:\d\d:\d\d\.\d{{3}}),\d:[\d:.]+$"
)
# Chat apps put directional marks around names and dates, and concatenated files have byte-order marks inside.
# Captured terminal output has colour codes.
_INVISIBLE_MARKS = regex.compile(r"[\p{Bidi_Control}\ufeff]|^\u200b+|\x1b\[[\d;]{0,20}m")


def load_lines(chunks: Chunks, path: str) -> list[str]:
    """Return the lines of the UTF-8 `chunks` without their line breaks, or raise if the file is over a limit."""
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > MAX_BYTES:
            raise TurnstreamError(f"{path} is over the limit of {MAX_BYTES} bytes for one conversation")
    text = TextIOWrapper(BytesIO(data), "utf-8-sig").read().removesuffix("\n")
    if text.count("\n") >= MAX_LINES:
        raise TurnstreamError(f"{path} is over the limit of {MAX_LINES} lines for one conversation")
    return text.split("\n")


def clean_line(line: str) -> str:
    """Remove invisible marks and surrounding whitespace."""
    return (line if line.isascii() and "\x1b" not in line else _INVISIBLE_MARKS.sub("", line)).strip()


def complete_conversation(records: Sequence[SourceRecord], conversation_id: str) -> None:
    """Give the valid `records` their `conversation_id`, and set `end` on the last one in time."""
    turns = [record.value for record in records if record.error is None]
    if turns:
        for turn in turns:
            turn["conversation_id"] = conversation_id
            turn["end"] = False
        timestamps = [turn["timestamp"] for turn in turns]
        last_index = order_conversation(list(map(TimedTurn, timestamps)))[-1] if has_backward_step(timestamps) else -1
        turns[last_index]["end"] = True
