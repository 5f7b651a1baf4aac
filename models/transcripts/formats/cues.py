"""Splitting of a caption file into cues, and removal of the repeats that animated captions contain.

The syntax is that of WebVTT (W3C), relaxed for SubRip, SubViewer and the files that meeting apps write.
"""

import html
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import regex

from models.transcripts.formats.speaker_names import normalize_name
from models.transcripts.formats.text_lines import TIMING_LINE, clean_line

MAX_ROLLING_LINES = 4
_INVALID_TIMING_LINE = regex.compile(
    r"[-\d][^\s]{0,16}\s*+-->|\d+:\d\d:\d\d[.,]\d+\s|-->$|(?!WEBVTT|NOTE\s).{0,24}-->\s*+\S{0,9}\d:\d\d[:.,]\d"
)
_METADATA_BLOCK = regex.compile(r"(?:WEBVTT|NOTE)(?:[ \t].*)?|STYLE|REGION|Region:.*")
_VOICE_TAG = regex.compile(r"(?i)<v(?:\.[^\s<>]*+)?\s++([^<>]*+)>|</v>")
_PLAIN_PAYLOAD = re.compile(r"(?:<v (?P<voice>[^<>&\\]*+)>)?\s*+(?P<text>[^<&{\[\\\u200b]++)(?:</v>)?")
_HIDDEN_MARKUP = regex.compile(
    r"(?i)<r[tp](?:\.[^\s<>]*+)?>(?:[^<]++|</?[biuc]\b[^<>]*+>)*+"  # the pronunciation of ruby text
    r"|</?[\w:-]*+(?:\.[^\s<>]*+)?(?:(?<![</])\s[^<>]*+)?(?<!<)>|\{\\[^{}]*+\}|\[SPEAKER_TURN\]"
)
_LINE_BREAK_MARKUP = regex.compile(r"(?i)<br\s?/?>")
# SubStation Alpha's line break and hard space, which converters leave in. The first alternative skips a Windows path.
_SUBSTATION_ESCAPE = regex.compile(r"\b[A-Za-z]:\\\S*+(*SKIP)(*FAIL)|\\(?P<letter>[Nh])")
_HIGHLIGHT_TAG = regex.compile(r"(?i)<(?:u|b|font|c)\b|\{\\")
_WORD_TIME_TAG = regex.compile(r"<\d[\d:.]++>")


class CueLine(msgspec.Struct, gc=False):
    """A line of a cue without markup, or the part of one that a voice tag starts."""

    voice: str | None
    text: str


class Cue(msgspec.Struct, gc=False):
    """One cue. `start` is None if its timing line is invalid."""

    line_number: int
    start: str | None
    identifier: str = ""
    payload: list[str] = []
    lines: list[CueLine] = []


class CueFile(NamedTuple):
    """The cues of a file, and the number of lines before the first one that are no WebVTT metadata."""

    cues: list[Cue]
    title_line_count: int
    is_webvtt: bool


def parse_cues(raw_lines: Sequence[str]) -> CueFile:
    """Return the cues. Text after a blank line belongs to the cue before it, although WebVTT would discard it."""
    lines = [line and clean_line(line.replace("\0", "\ufffd")) for line in raw_lines]
    timings = {
        index: timing["start"] if timing else None
        for index, line in enumerate(lines)
        if ("-->" in line or line[:1].isdigit())
        and ((timing := TIMING_LINE.match(line)) or _INVALID_TIMING_LINE.match(line))
    }
    is_webvtt = next(filter(None, lines), "").startswith("WEBVTT")
    identifier_indices = {index: _find_identifier(lines, index, timings, is_webvtt=is_webvtt) for index in timings}
    excluded_indices = set(identifier_indices.values())
    cues: list[Cue] = []
    title_line_count = 0
    is_metadata = False
    for index, line in enumerate(lines):
        if index in timings:
            identifier_index = identifier_indices[index]
            cues.append(Cue(index + 1, timings[index], "" if identifier_index is None else lines[identifier_index]))
            is_metadata = False
        elif not line:
            is_metadata = is_metadata and bool(raw_lines[index])  # a line of spaces does not end a block
        elif not (is_metadata or index in excluded_indices):
            is_block_start = index == 0 or not lines[index - 1]
            if is_block_start and is_webvtt and _METADATA_BLOCK.fullmatch(line):
                is_metadata = True
            elif cues:
                cues[-1].payload.append(line)
            else:
                title_line_count += 1
    for cue in cues:
        cue.lines = _parse_payload(cue.payload)
    return CueFile(cues, title_line_count, is_webvtt)


def _find_identifier(
    lines: Sequence[str], timing_index: int, timings: dict[int, str | None], *, is_webvtt: bool
) -> int | None:
    """Return the index of the line that numbers or names the cue at `timing_index`."""
    index = timing_index - 1
    if index < 0 or index in timings:
        return None
    is_block_start = index == 0 or not lines[index - 1]
    if lines[index].isdigit():
        return index if is_block_start or index - 1 not in timings or not is_webvtt else None
    if lines[index]:
        is_identifier = is_webvtt or not (" " in lines[index] or lines[index].endswith((".", "?", "!")))
        return index if is_block_start and is_identifier and not lines[index].startswith("WEBVTT") else None
    # A file whose line breaks were converted twice has a blank line after every line.
    is_spaced_number = index > 0 and lines[index - 1].isdigit() and not any(lines[max(index - 3, 0) : index - 1])
    return index - 1 if is_spaced_number and index - 2 not in timings and index - 3 not in timings else None


def _parse_payload(payload: list[str]) -> list[CueLine]:
    if len(payload) == 1 and (match := _PLAIN_PAYLOAD.fullmatch(payload[0])):  # the common case, in one match
        return [CueLine(normalize_name(match["voice"] or "") or None, match["text"].strip())]
    cue_lines = []
    markup = _SUBSTATION_ESCAPE.sub(lambda escape: "\n" if escape["letter"] == "N" else " ", "\n".join(payload))
    first_markup, *voices_and_markups = _VOICE_TAG.split(_LINE_BREAK_MARKUP.sub("\n", markup))
    for voice, markup in zip([None, *voices_and_markups[::2]], [first_markup, *voices_and_markups[1::2]], strict=True):
        name = normalize_name(html.unescape(voice or "")) or None
        for line in _HIDDEN_MARKUP.sub("", markup).split("\n"):
            if text := clean_line(html.unescape(line)):
                cue_lines.append(CueLine(name, text))
    return cue_lines


def remove_repeats(cues: list[Cue]) -> None:
    """Empty the lines that only redisplay text: highlighted copies, rolling lines and sentences that grow."""
    _remove_highlighted_copies(cues)
    visible_cues = [cue for cue in cues if cue.lines]
    _remove_rolling_lines(visible_cues)
    _merge_growing_cues([cue for cue in visible_cues if cue.lines])


def _remove_highlighted_copies(cues: list[Cue]) -> None:
    """Keep the first of consecutive cues that differ only in which word is highlighted."""
    if not any(previous.lines == cue.lines for previous, cue in pairwise(cues)):
        return
    first_lines: list[CueLine] = []
    payloads: set[str] = set()
    has_highlight = False
    for cue in cues:
        payload = "\n".join(cue.payload)
        is_highlighted = _HIGHLIGHT_TAG.search(payload) is not None and not _WORD_TIME_TAG.search(payload)
        restarts = is_highlighted and payload in payloads  # the same words, spoken again
        if cue.lines == first_lines and (has_highlight or is_highlighted) and not restarts:
            cue.lines = []
        else:
            first_lines = cue.lines
            payloads.clear()
            has_highlight = False
        payloads.add(payload)
        has_highlight = has_highlight or is_highlighted


def _remove_rolling_lines(cues: list[Cue]) -> None:
    """If cues scroll as a rule, remove the lines that each one carries over. A speaker's own repeat is rare."""
    overlaps = [_count_overlap(previous.lines, cue.lines) for previous, cue in pairwise(cues)]
    if not any(overlaps):
        return
    scroll_count = sum(1 for cue, overlap in zip(cues[1:], overlaps, strict=True) if 0 < overlap < len(cue.lines))
    has_word_times = any(_WORD_TIME_TAG.search(line) for cue in cues for line in cue.payload)
    if (scroll_count or has_word_times) and 2 * sum(map(bool, overlaps)) >= len(overlaps):
        for cue, overlap in zip(cues[1:], overlaps, strict=True):
            cue.lines = cue.lines[overlap:]


def _count_overlap(previous_lines: list[CueLine], lines: list[CueLine]) -> int:
    if lines[0] not in previous_lines[-MAX_ROLLING_LINES:]:
        return 0
    max_count = min(len(previous_lines), len(lines), MAX_ROLLING_LINES)
    return next((count for count in range(max_count, 0, -1) if previous_lines[-count:] == lines[:count]), 0)


def _merge_growing_cues(cues: list[Cue]) -> None:
    """If most cues repeat the previous one and add words, keep each sentence's full text at its first time."""
    texts = [" ".join([f"{line.voice} {line.text}" for line in cue.lines]) for cue in cues]
    extends_previous = [text.startswith(f"{previous_text} ") for previous_text, text in pairwise(texts)]
    growing_count = extends_previous.count(True)
    if growing_count > 1 and 2 * growing_count >= len(extends_previous):
        for index in reversed(range(len(extends_previous))):
            if extends_previous[index]:
                cues[index].lines = cues[index + 1].lines
                cues[index + 1].lines = []
