"""Keyword matching and the keyword-rule baseline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import chain, pairwise

import numpy as np

from models.errors import TurnstreamError
from models.features.words import Lexicon
from training.data.corpus import Corpus
from training.data.lexicon import build_lexicon
from training.data.topic_list import Topic

MAX_TURNS = 500_000  # a larger corpus costs more and does not improve accuracy
PRIORITY_CONVERSATIONS_PER_TOPIC = 100  # sampled first, so that subsampling keeps rare topics


class SpecialLabel(IntEnum):
    """Values that are not topic indices in an integer array of topic labels."""

    NO_TOPIC = -1  # also indexes the last class, which is "no topic" in every target matrix and label list
    UNLABELLED = -2  # a turn that the user's corrections leave blank


@dataclass(frozen=True)
class KeywordMatches:
    """The occurrences of a topic list's keywords in a corpus."""

    topics: Sequence[Topic]
    corpus: Corpus
    lexicon: Lexicon
    turn_indices: list[list[list[int]]]  # [topic][keyword][occurrence]

    @cached_property
    def counts(self) -> np.ndarray:
        """Keyword occurrence counts, as [turns, topics]."""
        counts = np.zeros((len(self.corpus.turns), len(self.topics)), np.float32)
        for topic_index, turns_by_keyword in enumerate(self.turn_indices):
            keywords = self.topics[topic_index].keywords
            turns_by_phrase = dict(zip(map(self.lexicon.split_lemmas, keywords), turns_by_keyword, strict=True))
            np.add.at(counts[:, topic_index], np.fromiter(chain.from_iterable(turns_by_phrase.values()), int), 1)
        return counts


def match_keywords(topics: Sequence[Topic], corpus: Corpus, lexicon: Lexicon | None = None) -> KeywordMatches:
    """Find every surface form of the keywords of `topics` in `corpus`. `lexicon` defaults to that of `topics`."""
    lexicon = lexicon or build_lexicon(topics, corpus.texts)
    occurrences_by_topic: list[list[list[int]]] = []
    phrases_by_first_lemma = defaultdict(list)
    for topic in topics:
        # Two forms of one keyword, such as "bill" and "bills", share their occurrences.
        phrases = list(map(lexicon.split_lemmas, topic.keywords))
        occurrences_by_phrase: dict[tuple[str | None, ...], list[int]] = {phrase: [] for phrase in phrases}
        occurrences_by_topic.append([occurrences_by_phrase[phrase] for phrase in phrases])
        for phrase, occurrences in occurrences_by_phrase.items():
            phrases_by_first_lemma[phrase[0]].append((phrase, occurrences))
    split_piece = lru_cache(1 << 16)(lexicon.split_lemmas)
    for turn_index, text in enumerate(corpus.texts):
        lemmas = tuple(chain.from_iterable(map(split_piece, text.split())))
        if phrases_by_first_lemma.keys().isdisjoint(lemmas):
            continue
        for position, lemma in enumerate(lemmas):
            for phrase, occurrences in phrases_by_first_lemma.get(lemma, ()):
                if lemmas[position : position + len(phrase)] == phrase:
                    occurrences.append(turn_index)
    return KeywordMatches(topics, corpus, lexicon, occurrences_by_topic)


def validate_matches(matches: KeywordMatches) -> None:
    """Raise TurnstreamError, naming every topic that has no keyword occurrence in the corpus."""
    messages = [
        f"{topic.location}: no keyword of `{topic.name}` occurs in {matches.corpus.name}. "
        "Add keywords that the transcripts use, or remove the topic."
        for topic, turns_by_keyword in zip(matches.topics, matches.turn_indices, strict=True)
        if not any(turns_by_keyword)
    ]
    if messages:
        raise TurnstreamError("\n".join(messages))


def subsample_corpus(
    matches: KeywordMatches, seed: int, pinned_turn_count: int = 0, max_turns: int = MAX_TURNS
) -> KeywordMatches:
    """Sample whole conversations until they reach `max_turns` turns, and return their matches.

    The conversations of the first `pinned_turn_count` turns are sampled first, then some that mention each topic.
    """
    corpus = matches.corpus
    if len(corpus.turns) <= max_turns:
        return matches
    sort_keys = np.random.default_rng(seed).random(len(corpus.conversations))
    for turns_by_keyword in matches.turn_indices:
        turn_indices = list(chain.from_iterable(turns_by_keyword))
        conversation_indices = np.unique(np.searchsorted(corpus.offsets, turn_indices, "right") - 1)
        prioritized = np.argsort(sort_keys[conversation_indices])[:PRIORITY_CONVERSATIONS_PER_TOPIC]
        sort_keys[conversation_indices[prioritized]] -= 1
    sort_keys[corpus.offsets[:-1] < pinned_turn_count] = -np.inf
    order = np.argsort(sort_keys, kind="stable")
    sample_size = np.searchsorted(np.diff(corpus.offsets)[order].cumsum(), max_turns) + 1
    return match_keywords(matches.topics, corpus.select_conversations(sorted(order[:sample_size])), matches.lexicon)


def apply_keyword_rule(matches: KeywordMatches) -> np.ndarray:
    """Return the baseline's topic index, or NO_TOPIC, for each turn.

    The topic with the most keyword occurrences is chosen. The previous topic is kept if it ties or no keyword occurs.
    """
    counts = matches.counts
    labels = np.empty(len(counts), int)
    max_counts = counts.max(1).tolist()
    best_topics = counts.argmax(1).tolist()
    for start, stop in pairwise(matches.corpus.offsets):
        label: int = SpecialLabel.NO_TOPIC.value
        for turn_index in range(start, stop):
            max_count = max_counts[turn_index]
            if max_count and (label == SpecialLabel.NO_TOPIC or counts[turn_index, label] < max_count):
                label = best_topics[turn_index]
            labels[turn_index] = label
    return labels
