"""The word vectors that the seed encoder is built from: pretrained ones, or a substitute from the transcripts."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Protocol

import numpy as np
from xxhash import xxh3_64_intdigest

from models.features.words import Lexicon
from training.data.clustering import normalize_rows
from training.data.topic_list import Topic

DIMENSIONS = 512
RARE_WORD_NORM = 2.0  # also of a one-word keyword, however frequent
HALF_WEIGHT_FREQUENCY = 1e-3  # a word with this share of all tokens has half the norm of a rare word
MAX_COUNTED_TEXTS = 50_000


class WordVectors(Protocol):
    """The interface of `StaticEmbeddings` that training uses."""

    median_norm: float

    @property
    def common_words(self) -> list[str]:
        """Words for the vocabulary that do not come from the transcripts."""

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        """Return a vector for each word, whose norm is the word's weight."""


class HashedWordVectors:
    """Nearly orthogonal vectors, weighted by inverse frequency in `texts`. Similarity then measures word overlap."""

    def __init__(self, topics: Sequence[Topic], lexicon: Lexicon, texts: Sequence[str] = ()) -> None:
        self.median_norm = 1.0
        self.common_words: list[str] = []
        self._lexicon = lexicon
        keywords = (lexicon.split_lemmas(keyword) for topic in topics for keyword in topic.keywords)
        self._keyword_lemmas = {lemmas[0] for lemmas in keywords if len(lemmas) == 1}
        sample = texts[:: 1 + len(texts) // MAX_COUNTED_TEXTS]
        counts = Counter(chain.from_iterable(map(lexicon.split_words, sample)))
        total = max(1, counts.total())
        self._frequencies = {word: count / total for word, count in counts.items() if count > 1}

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        """Return float32 [words, DIMENSIONS]. All forms of a keyword's word have the same direction."""
        vectors = np.empty((len(words), DIMENSIONS), np.float32)
        for index, word in enumerate(words):
            rng = np.random.default_rng(xxh3_64_intdigest((self._lexicon.find_lemma(word) or word).encode()))
            weight = RARE_WORD_NORM / (1 + self._frequencies.get(word, 0) / HALF_WEIGHT_FREQUENCY)
            if self._lexicon.find_lemma(word) in self._keyword_lemmas:
                weight = RARE_WORD_NORM
            vectors[index] = weight * normalize_rows(rng.standard_normal(DIMENSIONS))
        return vectors
