"""Conversion of text to the word IDs of a `TopicFilter`."""

import weakref
from collections.abc import Sequence
from functools import partial

from models.features.tokenization import (
    MAX_CHARACTERS,
    MAX_TOKENS,
    PieceCache,
    PieceTokenizer,
    truncate_middle,
    truncate_rows,
)
from models.features.words import Lexicon, fold_accents

UNKNOWN_ID = 1
NUMBER_ID = 2  # any word that contains a digit and is not in a keyword
FIRST_LISTED_ID = 3


class WordTokenizer(PieceTokenizer):
    """A tokenizer in which `words[i]` has the ID `FIRST_LISTED_ID + i`. `words` contains every lemma of `lexicon`."""

    def __init__(self, words: Sequence[str], lexicon: Lexicon) -> None:
        self.words = words
        self.lexicon = lexicon
        self.size = FIRST_LISTED_ID + len(words)
        self._word_ids = {word: word_id for word_id, word in enumerate(words, FIRST_LISTED_ID)}
        self._unaccented_ids: dict[str, int] = {}
        if lexicon.ignore_accents:
            self._unaccented_ids = {
                fold_accents(word): self._word_ids[word] for word in reversed(words) if not word.isascii()
            }
        # A bound method would form a cycle, and a worker would keep each unloaded vocabulary until a full collection.
        self._piece_cache = PieceCache(partial(WordTokenizer.encode_text, weakref.proxy(self)))

    def encode_word(self, word: str) -> int:
        """Return the ID of `word`, or else that of its lemma, or else that of a word that differs only in accents."""
        word_id = self._word_ids.get(word) or self._word_ids.get(self.lexicon.find_lemma(word) or "")
        if word_id:
            return word_id
        if not word.isalpha() and any(map(str.isdigit, word)):
            return NUMBER_ID
        return self._unaccented_ids.get(word, UNKNOWN_ID)

    def encode_text(self, text: str) -> list[int]:
        """Return the word IDs of `text`, without truncation."""
        return list(map(self.encode_word, self.lexicon.split_words(text)))

    def encode_pieces(self, pieces_by_text: list[list[str]]) -> list[bytes]:
        """Return one row per text, truncated to `MAX_TOKENS`. A row can be empty."""
        encode_piece = self._piece_cache.__getitem__
        return truncate_rows([b"".join(map(encode_piece, pieces)) for pieces in pieces_by_text])

    def get_tokens(self, text: str) -> list[str]:
        """Return the word for each ID in the row of `text`."""
        return truncate_middle(self.lexicon.split_words(truncate_middle(text, MAX_CHARACTERS)), MAX_TOKENS)
