"""Plain text with one conversation per file: `Speaker: text` lines, or the export of a chat or meeting app."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

import regex

from models.errors import TurnstreamError
from models.transcripts.formats import line_patterns as patterns
from models.transcripts.formats.layouts import Layout, TurnStart, count_turns, infer_layout
from models.transcripts.formats.line_patterns import compile_pattern
from models.transcripts.formats.text_lines import clean_line, complete_conversation
from models.transcripts.source import SKIPPED_LINES_NOTICE, ReadContext, SourceRecord

MAX_TITLE_LINES = 40
MAX_LINES_PER_SINGLE_TURN = 10  # without a time or a recurring speaker, longer text is prose
_MAX_DISPLAYED_CHARACTERS = 60
_LEFT_TO_RIGHT_MARK = "\u200e"
_SENTENCE_END = (".", "?", "!", "。", "？", "！")


def read_plain_text(raw_lines: Sequence[str], context: ReadContext) -> list[SourceRecord]:
    """Return each turn. A line that starts no turn continues the previous one, unless it is a header or a notice."""
    lines = list(map(clean_line, raw_lines))
    layout = infer_layout(lines)
    _mark_notices(layout, lines, raw_lines)
    _mark_header_fields(layout, lines)
    _check_layout(layout, lines, context.path)
    records = []
    continuations: defaultdict[int, list[str]] = defaultdict(list)  # by record index
    is_skipping = True
    date = None
    for index, line in enumerate(lines):
        turn = layout.get(index)
        if turn:
            fields = {"speaker": turn.speaker, "timestamp": _add_date(turn.timestamp, date), "text": turn.text}
            records.append(SourceRecord(f"line {index + 1}", fields))
            is_skipping = False
        elif line:
            is_skipping = is_skipping or patterns.ATTACHMENT_SECTION.fullmatch(line) is not None
            if is_skipping or index in layout:
                context.notices[SKIPPED_LINES_NOTICE] += 1
                heading = compile_pattern(patterns.DATE_HEADING).fullmatch(line)
                date = heading["date"] if heading else date
            else:
                continuations[len(records) - 1].append(line)
    for index, text_lines in continuations.items():
        records[index].value["text"] = " ".join([records[index].value["text"], *text_lines]).lstrip()
    complete_conversation(records, context.stem)
    return records


def _add_date(timestamp: str | None, date: str | None) -> str | None:
    """Prefix a time of day with the `date` of its heading. Otherwise a new day could seem to run backwards."""
    return (
        f"{date} {timestamp}"
        if date and timestamp and compile_pattern(patterns.TIME_OF_DAY).fullmatch(timestamp)
        else timestamp
    )


def _mark_notices(layout: Layout, lines: Sequence[str], raw_lines: Sequence[str]) -> None:
    has_times = any(turn and turn.timestamp for turn in layout.values())
    for index, line in enumerate(lines):
        turn = layout.get(index)
        if not (turn and turn.timestamp):
            if (
                has_times
                and compile_pattern(patterns.DATE_ONLY).fullmatch(line)
                and index
                and not lines[index - 1]
                and index + 1 in layout
            ) or ((not turn or line.startswith(("Exported", "*", "-"))) and patterns.NOTICE.fullmatch(line)):
                layout[index] = None
        elif f": {_LEFT_TO_RIGHT_MARK}{turn.text[:1]}" in raw_lines[index] and raw_lines[index].startswith("["):
            layout[index] = None  # WhatsApp on iOS; an attachment's line starts with the mark too
        elif patterns.NOTICE.fullmatch(turn.text or "".join(lines[index + 1 : index + 2])):
            is_reaction = (turn.text or lines[index + 1]).startswith(("Reacted", "Removed"))
            layout[index] = None if is_reaction else turn


def _mark_header_fields(layout: Layout, lines: Sequence[str]) -> None:
    """Mark the `Date: ...` lines above the first turn, and the paragraphs that consist mostly of such lines."""
    speaker_counts = Counter(turn.speaker for turn in layout.values() if turn)

    def is_field(index: int) -> bool:
        turn = layout[index]
        if turn is None or turn.timestamp or speaker_counts[turn.speaker] > 1:
            return False
        return patterns.HEADER_FIELD_NAME.fullmatch(turn.speaker or "") is not None

    def has_mostly_fields(prefixed: list[tuple[int, TurnStart]]) -> bool:
        if any(turn.timestamp or (turn.text.endswith(_SENTENCE_END) and not is_field(i)) for i, turn in prefixed):
            return False
        field_count = sum(
            1
            for index, turn in prefixed
            if is_field(index) or (speaker_counts[turn.speaker] == 1 and _has_numeric_value(turn.text))
        )
        return 3 * field_count >= len(prefixed)

    last_turn_index = max((index for index, turn in layout.items() if turn), default=None)
    for _, paragraph in groupby(range(len(lines)), lambda index: not lines[index] or layout.get(index, True) is None):
        prefixed = [(index, turn) for index in paragraph if (turn := layout.get(index))]
        is_header = bool(prefixed) and prefixed[-1][0] != last_turn_index and has_mostly_fields(prefixed)
        for index, _ in prefixed:
            if not (is_header or is_field(index)):
                return
            layout[index] = None


def _has_numeric_value(text: str) -> bool:
    return 2 * sum(map(str.isdigit, text)) > len(text) > 3


def _check_layout(layout: Layout, lines: Sequence[str], path: str) -> None:
    """Raise unless `layout` explains most lines, as the start of a turn or as its continuation."""
    turn_count = count_turns(layout)
    other_indices = [index for index, line in enumerate(lines) if line and index not in layout]
    if turn_count and not other_indices:
        return
    first_turn_index = min((index for index, turn in layout.items() if turn), default=len(lines))
    title_indices = [index for index in other_indices if index < first_turn_index]
    body_indices = other_indices[len(title_indices) :]
    timed_indices = [index for index in other_indices if patterns.ANY_TIME_AT_EDGE.search(lines[index][:200])]
    turns = [turn for turn in layout.values() if turn]
    timed_turn_count = sum(1 for turn in turns if turn.timestamp)
    has_structure = 2 * timed_turn_count > turn_count or len({turn.speaker for turn in turns}) < turn_count
    if not turns:
        unexplained_indices = other_indices or [index for index, line in enumerate(lines) if line]
    elif len(timed_indices) > max(turn_count, 1):  # the turns have times, in a layout that is not known
        unexplained_indices = timed_indices
    elif len(title_indices) > max(MAX_TITLE_LINES, turn_count) or (
        not has_structure and title_indices and len(other_indices) > 2 * turn_count - 1
    ):
        unexplained_indices = title_indices
    elif not has_structure and len(body_indices) > MAX_LINES_PER_SINGLE_TURN * turn_count:
        unexplained_indices = body_indices
    else:
        return
    if unexplained_indices:
        index = unexplained_indices[0]
        raise TurnstreamError(
            f"{path}, line {index + 1}: no layout, such as lines of `Speaker: text`, fits most of the file; "
            f"this is the first line that does not fit: `{_mask_text(lines[index])}`. "
            "A table needs a header with `text`"
        )


def _mask_text(line: str) -> str:
    """Return the line's shape, with x for each letter and 9 for each digit. Messages never contain users' text."""
    return regex.sub(r"\p{N}", "9", regex.sub(r"[\p{L}\p{M}]", "x", line[:_MAX_DISPLAYED_CHARACTERS]))
