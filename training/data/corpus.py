"""Transcripts in memory, grouped by conversation."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from models.errors import TurnstreamError
from models.features.speakers import compute_transitions, encode_roles
from models.features.tokenization import tokenize
from models.inference.duplicates import DuplicateFilter
from models.io import progress  # noqa: F401  # configures the bars of every training command
from models.mapping.mapper import RecordMapper
from models.records.utterance import ParsedRecord, normalize_speaker
from models.transcripts.reader import TranscriptReader
from training.data.privacy import (
    MIN_CONVERSATION_COUNT,
    compute_min_conversations,
    is_private_speaker,
    remove_private_text,
)

NO_TOPIC_NAME = "none"  # the gold label of a turn that has no listed topic
ROLE_FRACTION_THRESHOLD = 0.8  # a speaker name is a role if more of the conversations than this have it


class Turn(msgspec.Struct, gc=False):
    """One utterance with its optional gold labels."""

    text: str
    speaker: str | None = None
    act: str | None = None
    topic: str | None = None
    conversation_id: str | None = None


@dataclass(frozen=True)
class Corpus:
    """A named sequence of conversations."""

    name: str
    conversations: Sequence[Sequence[Turn]]

    @cached_property
    def turns(self) -> list[Turn]:
        """The turns of all conversations, concatenated."""
        return [turn for conversation in self.conversations for turn in conversation]

    @cached_property
    def offsets(self) -> np.ndarray:
        """Indices into `turns`: conversation i is `turns[offsets[i] : offsets[i + 1]]`."""
        return np.cumsum([0, *map(len, self.conversations)])

    @cached_property
    def conversation_indices(self) -> np.ndarray:
        """The index of each turn's conversation."""
        return np.repeat(np.arange(len(self.conversations)), np.diff(self.offsets))

    @cached_property
    def texts(self) -> list[str]:
        """The text of each turn."""
        return [turn.text for turn in self.turns]

    def select_conversations(self, indices: Iterable[int]) -> Corpus:
        """Return a corpus of the conversations at `indices`."""
        return Corpus(self.name, [self.conversations[index] for index in indices])

    def iter_tokens(self) -> Iterator[list[str]]:
        """Yield the tokens of each turn."""
        tokenize_cached = lru_cache(1 << 16)(tokenize)
        return ([token for chunk in turn.text.split() for token in tokenize_cached(chunk)] for turn in self.turns)

    def find_common_words(self, max_words: int, split_text: Callable[[str], list[str]] = tokenize) -> list[str]:
        """Return the words that a bundle may store, ordered by the number of conversations that use them.

        Every vocabulary must come from here, so that it holds no private text and no rare word.
        """
        split_piece = lru_cache(1 << 16)(split_text)
        sources = self.group_turns_by_source()
        counts: Counter[str] = Counter()
        for turns in sources:
            pieces = {piece for turn in turns for piece in remove_private_text(turn.text).split()}
            counts.update(set(chain.from_iterable(map(split_piece, pieces))))
        min_count = compute_min_conversations(len(sources))
        common_words = [word for word, count in counts.items() if count >= min_count]
        return sorted(common_words, key=lambda word: (-counts[word], word))[:max_words]

    def find_roles(self) -> list[str]:
        """Return the speaker names of most conversations, such as "agent". Personal names stay out of the bundle."""
        sources = self.group_turns_by_source()
        counts: Counter[str] = Counter()
        for turns in sources:
            counts.update({normalize_speaker(turn.speaker) for turn in turns if turn.speaker})
        min_count = max(MIN_CONVERSATION_COUNT, math.floor(ROLE_FRACTION_THRESHOLD * len(sources)) + 1)
        return sorted(name for name, count in counts.items() if count >= min_count and not is_private_speaker(name))

    def group_turns_by_source(self) -> list[list[Turn]]:
        """Return the conversations without copies, and with the chunks or sessions of one conversation ID joined."""
        distinct = {tuple(turn.text for turn in turns): turns for turns in self.conversations if turns}
        turns_by_source: dict[str | int, list[Turn]] = defaultdict(list)
        for index, turns in enumerate(distinct.values()):
            turns_by_source[turns[0].conversation_id or index] += turns
        return list(turns_by_source.values())

    def encode_speakers(self, roles: list[str]) -> np.ndarray:
        """Return each turn's role ID and `SpeakerTransition`, as [turns, 2]."""
        transitions: list[int] = []
        for conversation in self.conversations:
            transitions += compute_transitions(turn.speaker for turn in conversation)
        return np.column_stack([encode_roles([turn.speaker for turn in self.turns], roles), transitions])


def read_corpus(
    path: str, gold_fields: Sequence[str] = (), mapper: RecordMapper | None = None, encoding: str | None = None
) -> Corpus:
    """Read the transcripts at `path`, keeping only the labels named in `gold_fields` ("act", "topic")."""

    def build_turn(record: ParsedRecord) -> Turn:
        utterance = record.utterance
        gold_labels = {field: _parse_gold_label(record, field, path) for field in gold_fields}
        return Turn(utterance.text or "", utterance.speaker, conversation_id=utterance.conversation_id, **gold_labels)

    return Corpus(Path(path).name, read_conversations(path, mapper, build_turn, encoding))


def read_conversations[T](
    path: str, mapper: RecordMapper | None, convert: Callable[[ParsedRecord], T], encoding: str | None = None
) -> list[list[T]]:
    """Return `convert(record)` for each record at `path` that the engine would label, grouped by conversation."""
    conversations: list[list[T]] = []
    open_conversations: dict[str, list[T]] = {}
    duplicates = DuplicateFilter()
    reader = TranscriptReader(path, mapper, encoding=encoding)
    for record in chain.from_iterable(reader):
        utterance = record.utterance
        conversation_id = utterance.conversation_id
        if not duplicates.admit_utterance(utterance):
            continue
        if utterance.text is not None:
            if conversation_id not in open_conversations:
                open_conversations[conversation_id] = []
                conversations.append(open_conversations[conversation_id])
            open_conversations[conversation_id].append(convert(record))
        if utterance.end:
            open_conversations.pop(conversation_id, None)
    for notice in reader.list_notices():
        print(f"{path}: {notice}", file=sys.stderr)
    if not conversations:
        raise TurnstreamError(f"{path} contains no utterances")
    return conversations


def _parse_gold_label(record: ParsedRecord, field: str, path: str) -> str | None:
    label = record.fields.get(field)
    if label is None:
        return None
    if type(label) not in (str, int):
        raise TurnstreamError(
            f'{path}, {record.utterance.event_id}: "{field}" must be a string or an integer, not {type(label).__name__}'
        )
    return str(label).strip() or None
