"""Unsupervised word segmentation for scripts without spaces, so that proposed keywords are whole words."""

from collections import Counter
from collections.abc import Sequence

import regex

from models.features.words import UNSPACED_SCRIPTS, split_words
from training.data.privacy import MIN_CONVERSATION_COUNT

MAX_WORD_CHARACTERS = 4
MIN_COHESION = 0.4  # at every split, the word's count over the count of its rarer part
MAX_NEIGHBOR_FRACTION = 0.85  # a string that nearly always has one neighbor is part of a longer word

_UNSPACED_RUN = regex.compile(rf"([{UNSPACED_SCRIPTS}]+)")


class WordSegmenter:
    """Learns as words the frequent strings of `texts` that are cohesive and occur in varied contexts."""

    def __init__(self, texts: Sequence[str]) -> None:
        counts = Counter(
            run[start : start + length]
            for text in texts
            for run in _UNSPACED_RUN.findall(text)
            for length in range(1, MAX_WORD_CHARACTERS + 2)
            for start in range(len(run) - length + 1)
        )
        fragments = {
            part
            for string, count in counts.items()
            for part in (string[1:], string[:-1])
            if count > MAX_NEIGHBOR_FRACTION * counts[part]
        }
        self._counts = {
            string: count
            for string, count in counts.items()
            if count >= MIN_CONVERSATION_COUNT
            and 1 < len(string) <= MAX_WORD_CHARACTERS
            and string not in fragments
            and all(
                count >= MIN_COHESION * min(counts[string[:end]], counts[string[end:]]) for end in range(1, len(string))
            )
        }

    def split_words(self, text: str) -> list[str]:
        """Split `text` as `split_words` does, but keep the characters of each learnt word together."""
        words = []
        for part in _UNSPACED_RUN.split(text):
            words += self._segment_run(part) if _UNSPACED_RUN.match(part) else split_words(part)
        return words

    def _segment_run(self, run: str) -> list[str]:
        """Take the most frequent word at each position, so that a word is preferred to a phrase that contains it."""
        words = []
        start = 0
        while start < len(run):
            prefixes = (run[start : start + length] for length in range(1, MAX_WORD_CHARACTERS + 1))
            words.append(max(prefixes, key=lambda prefix: self._counts.get(prefix, 0)))
            start += len(words[-1])
        return words
