"""Inference of a text file's one layout: which lines start a turn, and which are notices."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import regex

from models.transcripts.formats import line_patterns as patterns
from models.transcripts.formats.line_patterns import compile_pattern
from models.transcripts.formats.speaker_names import (
    MAX_NAME_LENGTH,
    is_possible_name,
    is_proper_name,
    normalize_name,
    select_speakers,
    split_prefix,
)

_MAX_TIMED_NAME_WORDS = 5  # a longer prefix that occurs once is a notice with a colon in it
_SENTENCE_BREAK = regex.compile(r"\p{Ll}{5}\. \p{Lu}")
_QUOTES = regex.compile(r'["“”«»„]')


class TurnStart(msgspec.Struct, gc=False):
    """The speaker, the time and the first text of a turn."""

    speaker: str | None
    timestamp: str | None
    text: str = ""


# By line index. None marks a line that is skipped; a line without an entry continues the turn before it.
type Layout = dict[int, TurnStart | None]


class _TimeStyle(NamedTuple):
    has_date: bool
    bracket: str | None
    separator: str | None


class _TimedLine(NamedTuple):
    style: _TimeStyle
    timestamp: str
    speaker: str | None
    text: str


def infer_layout(lines: Sequence[str]) -> Layout:
    """Return the layout that explains the most `lines`, which are stripped."""
    lines = [_remove_markdown(line) if "*" in line or line.startswith(("-", ">")) else line for line in lines]
    time_indices = {index for index, line in enumerate(lines) if patterns.MAY_HAVE_TIME.match(line)}
    timed_lines = {index: timed for index in sorted(time_indices) if (timed := _parse_timed_line(lines[index]))}
    untimed_turns = _find_untimed_turns(lines, timed_lines)
    if not time_indices:
        return {**untimed_turns}
    timed_turn_count = sum(1 for timed in timed_lines.values() if timed.speaker)
    blocks = _find_blocks(lines)
    block_count = count_turns(blocks)
    name_counts = Counter(turn.speaker for index, turn in untimed_turns.items() if index not in blocks)
    recurring_count = sum(count for count in name_counts.values() if count > 1)
    if block_count > max(timed_turn_count, recurring_count if block_count > 1 else name_counts.total()):
        layout = blocks
    elif _is_unattributed(timed_lines, timed_turn_count + len(untimed_turns)):
        layout = {index: _build_unattributed_turn(timed, lines[index]) for index, timed in timed_lines.items()}
    else:
        layout = _merge_inline_turns(timed_lines, untimed_turns)
    return _remove_recipients(layout)


def count_turns(layout: Layout) -> int:
    """Return the number of lines that start a turn."""
    return sum(1 for turn in layout.values() if turn)


def _remove_markdown(line: str) -> str:
    match = patterns.MARKDOWN_PREFIX.match(line)
    if not (match and match.end()) or ":" in (match["before"] or "").rpartition(" ")[0].strip("[]()0123456789:"):
        return line
    return f"{match['before'] or ''}{match['bold'] or ''}{line[match.end() :]}"


def _parse_timed_line(line: str) -> _TimedLine | None:
    if match := compile_pattern(patterns.TIME_FIRST).match(line):
        style = _TimeStyle(match["date"] is not None, match["bracket"], match["separator"])
        rest = match["rest"].strip()
        prefix = None if patterns.NOTICE.fullmatch(rest) else split_prefix(rest)
        if prefix and (prefix.has_colon or (prefix.text and (rest[0] == "<" or is_proper_name(prefix.speaker)))):
            return _TimedLine(style, match["time"].strip(), prefix.speaker, prefix.text)
        name, tab, text = rest.partition("\t")
        if tab and len(name) <= MAX_NAME_LENGTH:
            return _TimedLine(style, match["time"].strip(), normalize_name(name), text.strip())
        return _TimedLine(style, match["time"].strip(), None, rest)
    match = compile_pattern(patterns.NAME_FIRST).match(line)
    if (
        match
        and is_possible_name(match["speaker"])
        and not compile_pattern(patterns.TIME_ONLY).fullmatch(line.rpartition("  ")[2])
    ):
        style = _TimeStyle(False, match["bracket"], "name first")
        return _TimedLine(style, match["time"].strip(), normalize_name(match["speaker"]), match["text"].strip())
    return None


def _find_untimed_turns(lines: Sequence[str], timed_lines: dict[int, _TimedLine]) -> dict[int, TurnStart]:
    prefixes = {
        index: prefix for index, line in enumerate(lines) if index not in timed_lines and (prefix := split_prefix(line))
    }
    if 2 * sum(1 for prefix in prefixes.values() if prefix.has_colon) > len(prefixes):  # brackets then hold remarks
        prefixes = {index: prefix for index, prefix in prefixes.items() if prefix.has_colon}
    speakers = select_speakers(list(prefixes.values()), is_expected=True, is_lenient=True)
    return {
        index: TurnStart(prefix.speaker, None, prefix.text)
        for index, prefix in prefixes.items()
        if prefix.speaker in speakers
    }


def _merge_inline_turns(timed_lines: dict[int, _TimedLine], untimed_turns: dict[int, TurnStart]) -> Layout:
    """Build the layout in which a turn's speaker and first text share a line."""
    _demote_notices(timed_lines)
    timed_turns = [timed for timed in timed_lines.values() if timed.speaker]
    style, style_count = next(iter(Counter(timed.style for timed in timed_turns).most_common(1)), (None, 0))
    speakers = {timed.speaker for timed in timed_turns}
    dated_styles = {timed.style for timed in timed_turns if timed.style.has_date}  # of several joined exports
    has_text_below = 2 * sum(1 for timed in timed_turns if not timed.text) > len(timed_turns)  # as in Zoom's chat
    is_uniform = style is not None and (has_text_below or _is_app_export(style, style_count, speakers, untimed_turns))
    layout: Layout = {} if is_uniform else dict(untimed_turns)
    for index, timed in timed_lines.items():
        has_own_style = timed.style == style or timed.style in dated_styles
        if timed.speaker and (has_own_style or not is_uniform) and (any(timed.style) or _may_speak(timed, style_count)):
            layout[index] = TurnStart(timed.speaker, timed.timestamp, timed.text)
        elif (has_own_style and any(timed.style)) or not (timed.text or timed.speaker or is_uniform):
            layout[index] = None
    return layout


def _may_speak(timed: _TimedLine, style_count: int) -> bool:
    """Return whether a line with a bare time is a turn. It could be text, as in "10:30 works for me: thanks"."""
    name = timed.speaker or ""
    return style_count > 1 or is_possible_name(name) or patterns.SENDER_AND_RECIPIENT.fullmatch(name) is not None


def _demote_notices(timed_lines: dict[int, _TimedLine]) -> None:
    """Clear the speaker of lines such as `Ida changed the subject to "Trip: day 1"`."""
    counts = Counter(timed.speaker for timed in timed_lines.values())
    for index, timed in timed_lines.items():
        name = timed.speaker
        if name and not is_proper_name(name) and not patterns.SENDER_AND_RECIPIENT.fullmatch(name):
            has_open_quote = len(_QUOTES.findall(name)) % 2 == 1
            is_sentence = len(name.split()) > _MAX_TIMED_NAME_WORDS or _SENTENCE_BREAK.search(name)
            if has_open_quote or (counts[name] == 1 and is_sentence):
                timed_lines[index] = timed._replace(speaker=None, text=name)


def _is_app_export(
    style: _TimeStyle,
    style_count: int,
    speakers: set[str | None],
    untimed_turns: dict[int, TurnStart],
) -> bool:
    """Return whether every turn has a time in one `style`, so that a `Prefix:` without a time is part of a message."""
    name_counts = Counter(turn.speaker for turn in untimed_turns.values())
    known_speaker_count = sum(count for name, count in name_counts.items() if name in speakers)
    if style.has_date and (style.bracket or style.separator):
        return known_speaker_count <= (style_count if style_count > 1 else 0)
    recurring_count = sum(count for count in name_counts.values() if count > 1)
    return style_count > 1 and len(speakers) > 1 and not known_speaker_count and 2 * recurring_count < style_count


def _is_unattributed(timed_lines: dict[int, _TimedLine], attributed_count: int) -> bool:
    """Return whether the file has times but no speakers, as Whisper prints it. Dated lines are logs or notices."""
    unattributed_count = sum(1 for timed in timed_lines.values() if not timed.speaker and not timed.style.has_date)
    is_marked = any(timed.style.bracket or not timed.text for timed in timed_lines.values())
    return is_marked and unattributed_count > max(1, 2 * attributed_count)


def _build_unattributed_turn(timed: _TimedLine, line: str) -> TurnStart:
    match = compile_pattern(patterns.TIME_FIRST).match(line)
    return TurnStart(None, timed.timestamp, match["rest"].strip() if match else line)


def _find_blocks(lines: Sequence[str]) -> Layout:
    """Return the best of the layouts in which a name and a time stand above each turn's text."""
    indices = [index for index, line in enumerate(lines) if line]
    candidates = [_match_block_headers(lines, indices, compile_pattern(pattern)) for pattern in patterns.BLOCK_HEADERS]
    candidates += [_match_split_headers(lines, indices, is_name_first=is_first) for is_first in (True, False)]
    layout = max(candidates, key=count_turns)
    if count_turns(layout) and layout is candidates[0]:  # Otter omits the name of an unknown speaker
        for previous_index, index in pairwise(indices):
            is_block_start = index - previous_index > 1 and previous_index not in layout
            if is_block_start and (match := compile_pattern(patterns.TIME_ONLY).fullmatch(lines[index])):
                layout[index] = TurnStart(None, match["time"])
    return layout


def _match_block_headers(lines: Sequence[str], indices: list[int], pattern: regex.Pattern[str]) -> Layout:
    matches = {index: match for index in indices[:-1] if (match := pattern.fullmatch(lines[index]))}
    matches = {
        index: match
        for index, match in matches.items()
        if not compile_pattern(patterns.TIME_ONLY).fullmatch(lines[index])
    }
    styles = Counter(map(_get_header_style, matches.values()))
    name_counts = Counter(match["speaker"] for match in matches.values())
    layout: Layout = {}
    for index, match in matches.items():
        name = normalize_name(match["speaker"]).removesuffix(" (pinned)")
        is_name = is_proper_name(name) or (name_counts[match["speaker"]] > 1 and is_possible_name(name))
        if match["separator"] is not None:
            is_name = is_name or is_possible_name(name) or patterns.SENDER_AND_RECIPIENT.fullmatch(name) is not None
        if match["bracket"] and match["date"]:  # no sentence looks like this, so the name may be anything
            is_name = len(name.split()) <= _MAX_TIMED_NAME_WORDS
        if is_name and 2 * styles[_get_header_style(match)] >= len(matches):
            layout[index] = TurnStart(name, match["time"].strip())
    headers_without_text = [
        index
        for index, next_index in pairwise(indices)
        if index in layout and (next_index in layout or _is_dated(lines[next_index]))
    ]
    return layout if 2 * len(headers_without_text) < len(layout) else {}


def _is_dated(line: str) -> bool:
    timed = _parse_timed_line(line)
    return timed is not None and timed.style.has_date


def _get_header_style(match: regex.Match[str]) -> tuple[bool, str | None]:
    return match["separator"] is None, match["bracket"]


def _match_split_headers(lines: Sequence[str], indices: list[int], *, is_name_first: bool) -> Layout:
    """Match headers of two lines. The last line of a text may resemble a name, so nearly all must match."""
    layout: Layout = {}
    time_count = 0
    for first_index, second_index in pairwise(indices[:-1]):
        name_index, time_index = (first_index, second_index) if is_name_first else (second_index, first_index)
        if match := compile_pattern(patterns.TIME_ONLY).fullmatch(lines[time_index]):
            time_count += 1
            name = lines[name_index]
            if len(name) <= MAX_NAME_LENGTH and ":" not in name and not name.endswith(".") and is_proper_name(name):
                layout[first_index] = TurnStart(normalize_name(name), match["time"])
                layout[second_index] = None
    return layout if 10 * count_turns(layout) >= 9 * time_count and time_count > 1 else {}


def _remove_recipients(layout: Layout) -> Layout:
    """Reduce `From Ida to Everyone` to `Ida`, if most speakers have that form."""
    senders = {
        index: msgspec.structs.replace(turn, speaker=match["speaker"])
        for index, turn in layout.items()
        if turn and turn.timestamp and (match := patterns.SENDER_AND_RECIPIENT.fullmatch(turn.speaker or ""))
    }
    return layout | senders if 2 * len(senders) > count_turns(layout) else layout
