"""WebVTT, SubRip and SubViewer captions with one conversation per file."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
import regex

from models.errors import InvalidRecordError, TurnstreamError
from models.transcripts.formats.cues import Cue, CueLine, parse_cues, remove_repeats
from models.transcripts.formats.speaker_names import Prefix, is_proper_name, select_speakers, split_prefix
from models.transcripts.formats.text_lines import complete_conversation
from models.transcripts.source import SKIPPED_LINES_NOTICE, ReadContext, SourceRecord

_DASH = r"[-–—‐](?![-\d])"
_CHANGE_MARKER = regex.compile(rf"(?:>{{2,3}}|{_DASH})\s*")
_INLINE_CHANGE = regex.compile(r"\s(?=>>)|(?<=[.?!])\s(?=\p{Lu}{2}[\p{Lu} ]{0,30}:\s)")
_INLINE_DASH_CHANGE = regex.compile(rf"(?<=[.?!…])\s(?={_DASH})")
_TEAMS_IDENTIFIER = regex.compile(r"(?P<utterance>[\w-]+/\d+)-\d+")  # the parts of one utterance share the prefix
_SENTENCE_END = (".", "?", "!", ",", "。", "？", "！")


class _Fragment(msgspec.Struct, gc=False):
    """Text of one cue that has at most one speaker."""

    voice: str | None
    text: str
    is_marked: bool  # a dash or `>>` announces another speaker
    prefix: Prefix | None


class _Turn(msgspec.Struct, gc=False):
    speaker: str | None
    texts: list[str]


def read_subtitles(lines: Sequence[str], context: ReadContext) -> list[SourceRecord]:
    """Return one record per cue, or per speaker in a cue. The last record ends the conversation."""
    cues, title_line_count, is_webvtt = parse_cues(lines)
    if not cues and (title_line_count or not is_webvtt):  # a recording without speech is valid WebVTT
        raise TurnstreamError(f"{context.path} has no cues")
    context.notices[SKIPPED_LINES_NOTICE] += title_line_count
    visible_count = sum(1 for cue in cues if cue.lines)
    remove_repeats(cues)
    context.notices["cues dropped as repeats"] += visible_count - sum(1 for cue in cues if cue.lines)
    _join_split_utterances(cues)
    _convert_name_lines([cue for cue in cues if cue.lines])
    fragments_by_cue = [list(_split_fragments(cue)) for cue in cues]
    speakers = _find_speakers([fragments for fragments in fragments_by_cue if fragments])
    records = []
    for cue, fragments in zip(cues, fragments_by_cue, strict=True):
        location = f"line {cue.line_number}"
        if cue.start is None:
            error = InvalidRecordError("wrong_type", "expected a cue's timing line, such as 00:01.000 --> 00:02.500")
            records.append(SourceRecord(location, error=error))
            continue
        for index, turn in enumerate(_group_turns(fragments, speakers)):
            fields = {"speaker": turn.speaker, "text": " ".join(filter(None, turn.texts)), "timestamp": cue.start}
            records.append(SourceRecord(f"{location}:{index}" if index else location, fields))
    complete_conversation(records, context.stem)
    return records


def _join_split_utterances(cues: list[Cue]) -> None:
    """Move the later parts of an utterance that Teams has split into its first cue."""
    first_cues: dict[str, Cue] = {}
    for cue in cues:
        match = "/" in cue.identifier and _TEAMS_IDENTIFIER.fullmatch(cue.identifier)
        if match and cue.start is not None:
            first_cue = first_cues.setdefault(match["utterance"], cue)
            if first_cue is not cue:
                first_cue.lines += cue.lines
                cue.lines = []


def _convert_name_lines(cues: list[Cue]) -> None:
    """If every cue starts with a line that is only a name, as in Teams' older transcripts, make it the voice."""
    if len(cues) < 2 or any(len(cue.lines) < 2 or cue.lines[0].voice for cue in cues):
        return
    names = Counter(cue.lines[0].text for cue in cues)
    is_recurring = len(names) < len(cues) or all(" " in name and not name.isupper() for name in names)
    if is_recurring and all(is_proper_name(name) and not _has_sentence_marks(name) for name in names):
        for cue in cues:
            name_line, *text_lines = cue.lines
            cue.lines = [CueLine(name_line.text, line.text) for line in text_lines]


def _has_sentence_marks(text: str) -> bool:
    return ":" in text or text.endswith(_SENTENCE_END) or _CHANGE_MARKER.match(text) is not None


def _split_fragments(cue: Cue) -> Iterator[_Fragment]:
    for cue_line in cue.lines:
        line = cue_line.text
        if cue_line.voice:
            yield _Fragment(cue_line.voice, line, False, None)
            continue
        parts = _INLINE_DASH_CHANGE.split(line) if _CHANGE_MARKER.match(line) else [line]
        for text in (text for part in parts for text in _INLINE_CHANGE.split(part)):
            marker = _CHANGE_MARKER.match(text)
            text = text[marker.end() if marker else 0 :].strip()
            if text:
                yield _Fragment(None, text, marker is not None, split_prefix(text))


def _find_speakers(fragments_by_cue: list[list[_Fragment]]) -> set[str]:
    prefixes = [fragment.prefix for fragments in fragments_by_cue for fragment in fragments if fragment.prefix]
    if not prefixes:
        return set()
    first_prefixes = [fragments[0].prefix for fragments in fragments_by_cue if fragments[0].prefix]
    is_expected = 2 * len(first_prefixes) >= len(fragments_by_cue)
    # A wrapped line starts in the middle of a sentence, so a name that starts no cue needs more evidence.
    proper_prefixes = [prefix for prefix in prefixes if is_proper_name(prefix.speaker)]
    speakers = select_speakers(first_prefixes, is_expected=is_expected)
    speakers |= select_speakers(proper_prefixes, is_expected=is_expected)
    return speakers | select_speakers(prefixes, is_expected=False)


def _group_turns(fragments: list[_Fragment], speakers: set[str]) -> list[_Turn]:
    turns: list[_Turn] = []
    previous_voice = None
    for fragment in fragments:
        if fragment.prefix and fragment.prefix.speaker in speakers:
            turns.append(_Turn(fragment.prefix.speaker, [fragment.prefix.text]))
        elif not turns or fragment.is_marked or fragment.voice != previous_voice:
            turns.append(_Turn(fragment.voice, [fragment.text]))
        else:
            turns[-1].texts.append(fragment.text)
        previous_voice = fragment.voice
    return turns
