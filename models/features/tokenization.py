"""Conversion of text to token IDs. A row is the IDs of one text, packed as little-endian int32."""

import struct
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import orjson
import regex

PAD_ID = 0
START_ID = 1
CAPITALIZED_START_ID = 2  # replaces START_ID if the text begins with an upper-case letter
END_ID = 3
FIRST_OOV_ID = 4  # out-of-vocabulary tokens are hashed into the IDs from here to FIRST_WORD_ID - 1
FIRST_WORD_ID = 260
MAX_TOKENS = 256
TOKEN_ID_BYTES = 4

MAX_CHARACTERS = 16 * MAX_TOKENS
_MAX_ROW_BYTES = MAX_TOKENS * TOKEN_ID_BYTES
_TEXTS_PER_SPLIT = 256  # their pieces fit in the CPU cache
_MAX_CACHE_ENTRIES = 50_000
_MAX_CACHED_PIECE_CHARACTERS = 24
_MAX_CACHED_PIECE_BYTES = 4 * TOKEN_ID_BYTES

# Scripts that do not delimit words with spaces are tokenized by character.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN_PATTERN = regex.compile(rf"(?V1)(?:(?<=\w)')?[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]+|\S")
_DIGITS_TO_ZERO = str.maketrans("123456789", "000000000")


def tokenize(text: str) -> list[str]:
    """Split `text` into case-folded words, clitics and single symbols. Only whitespace is dropped."""
    return _TOKEN_PATTERN.findall(unicodedata.normalize("NFKC", text).casefold().replace("’", "'"))


def detokenize(tokens: Sequence[str]) -> str:
    """Return a text for which `tokenize` returns `tokens`."""
    return regex.sub(rf"(?<=[{UNSPACED_SCRIPTS}]) (?=[{UNSPACED_SCRIPTS}])| (?='\w)", "", " ".join(tokens))


def pack_token_ids(token_ids: Sequence[int]) -> bytes:
    """Pack `token_ids` as little-endian int32."""
    return struct.pack(f"<{len(token_ids)}i", *token_ids)


def truncate_middle[T: (str, bytes, list[str])](sequence: T, max_length: int) -> T:
    """Limit `sequence` to `max_length` items: three quarters from its start and one quarter from its end.

    The start and the end of an utterance carry most of the evidence for its dialogue act.
    """
    if len(sequence) <= max_length:
        return sequence
    return sequence[: max_length * 3 // 4] + sequence[-max_length // 4 :]


_PACKED_START = pack_token_ids([START_ID])
_PACKED_CAPITALIZED_START = pack_token_ids([CAPITALIZED_START_ID])
_PACKED_END = pack_token_ids([END_ID])


class _TokenIdTable(dict[str, int]):
    """Token IDs by token. An out-of-vocabulary token is hashed by its suffix, which indicates its part of speech."""

    def __missing__(self, token: str) -> int:
        suffix = token[-3:].translate(_DIGITS_TO_ZERO).encode(errors="surrogatepass")
        token_id = FIRST_OOV_ID + zlib.crc32(suffix) % (FIRST_WORD_ID - FIRST_OOV_ID)
        if len(token) == 1 and len(self) < _MAX_CACHE_ENTRIES:  # single characters recur often in unspaced scripts
            self[token] = token_id
        return token_id

    def encode_text(self, text: str) -> list[int]:
        return list(map(self.__getitem__, tokenize(text)))


class PieceCache(dict[str, bytes]):
    """Packed token IDs by whitespace-delimited piece of text. As a dict subclass, a hit runs no Python code."""

    def __init__(self, encode_text: Callable[[str], list[int]]) -> None:
        self._encode_text = encode_text

    def __missing__(self, piece: str) -> bytes:
        packed = pack_token_ids(self._encode_text(piece))
        if len(packed) <= _MAX_CACHED_PIECE_BYTES and len(piece) <= _MAX_CACHED_PIECE_CHARACTERS:
            if len(self) >= _MAX_CACHE_ENTRIES:
                self.clear()
            self[piece] = packed
        return packed


def split_pieces(texts: Iterable[str]) -> list[list[str]]:
    """Return the whitespace-delimited pieces of each text, truncated to `MAX_CHARACTERS`."""
    # The length check saves a function call per text.
    return [(text if len(text) <= MAX_CHARACTERS else truncate_middle(text, MAX_CHARACTERS)).split() for text in texts]


def truncate_rows(rows: list[bytes]) -> list[bytes]:
    """Return `rows`, each truncated to `MAX_TOKENS`."""
    return [row if len(row) <= _MAX_ROW_BYTES else truncate_middle(row, _MAX_ROW_BYTES) for row in rows]


class PieceTokenizer:
    """A tokenizer that encodes each whitespace-delimited piece of a text alone."""

    def encode_pieces(self, pieces_by_text: list[list[str]]) -> list[bytes]:
        """Return one row per text, of at most `MAX_TOKENS` IDs."""
        raise NotImplementedError

    def encode_batch(self, texts: Sequence[str]) -> list[bytes]:
        """Return one row per text, of at most `MAX_TOKENS` IDs."""
        return encode_with_shared_split([self], texts)[self]


def encode_with_shared_split(
    tokenizers: Iterable[PieceTokenizer], texts: Sequence[str]
) -> dict[PieceTokenizer, list[bytes]]:
    """Return each tokenizer's rows for `texts`, which are split and hashed only once."""
    rows_by_tokenizer: dict[PieceTokenizer, list[bytes]] = {tokenizer: [] for tokenizer in tokenizers}
    for start in range(0, len(texts), _TEXTS_PER_SPLIT):
        pieces_by_text = split_pieces(texts[start : start + _TEXTS_PER_SPLIT])
        for tokenizer, rows in rows_by_tokenizer.items():
            rows += tokenizer.encode_pieces(pieces_by_text)
    return rows_by_tokenizer


class Vocabulary(PieceTokenizer):
    """A word-level tokenizer in which `words[i]` has the ID `FIRST_WORD_ID + i`."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = words
        self.size = FIRST_WORD_ID + len(words)
        self._token_ids = _TokenIdTable((word, token_id) for token_id, word in enumerate(words, FIRST_WORD_ID))
        self._piece_cache = PieceCache(self._token_ids.encode_text)

    def encode_text(self, text: str) -> list[int]:
        """Return the token IDs of `text`, without start and end tokens or truncation."""
        return self._token_ids.encode_text(text)

    def encode_pieces(self, pieces_by_text: list[list[str]]) -> list[bytes]:
        """Return one row per text, with start and end tokens, truncated to `MAX_TOKENS`."""
        encode_piece = self._piece_cache.__getitem__
        rows = []
        for pieces in pieces_by_text:
            start = _PACKED_CAPITALIZED_START if pieces and pieces[0][0].isupper() else _PACKED_START
            rows.append(b"".join([start, *map(encode_piece, pieces), _PACKED_END]))
        return truncate_rows(rows)

    def get_tokens(self, text: str) -> list[str]:
        """Return the token for each ID in the row of `text`."""
        [pieces] = split_pieces([text])
        return truncate_middle(["<s>", *(token for piece in pieces for token in tokenize(piece)), "</s>"], MAX_TOKENS)

    def build_id_map(self, target: Vocabulary) -> np.ndarray:
        """Return an array that maps this vocabulary's IDs to those of `target`, whose words must be a subset."""
        return np.array([*range(FIRST_WORD_ID), *map(target._token_ids.__getitem__, self.words)], "<i4")


class SubwordTokenizer:
    """The tokenizer of a pretrained encoder. Its IDs are incremented by 1, because 0 is `PAD_ID`."""

    def __init__(self, tokenizer_json: bytes) -> None:
        self._tokenizer = _load_tokenizer(tokenizer_json)

    def encode_batch(self, texts: Sequence[str]) -> list[bytes]:
        """Return one non-empty row per text, truncated to `MAX_TOKENS`."""
        rows = []
        for text in texts:
            token_ids = [token_id + 1 for token_id in self._encode_text(text)] or [1]
            rows.append(pack_token_ids(token_ids))
        return truncate_rows(rows)

    def get_tokens(self, text: str) -> list[str]:
        """Return the token for each ID in the row of `text`."""
        return truncate_middle(list(map(self._tokenizer.id_to_token, self._encode_text(text))), MAX_TOKENS)

    def _encode_text(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(truncate_middle(text, MAX_CHARACTERS)).ids)


class Tokenizer(Protocol):
    """Converts texts to the rows that a network reads."""

    def encode_batch(self, texts: Sequence[str]) -> list[bytes]:
        """Return one row per text, of at most `MAX_TOKENS` IDs."""

    def get_tokens(self, text: str) -> list[str]:
        """Return the token for each ID in the row of `text`."""


def _load_tokenizer(tokenizer_json: bytes) -> Any:
    """Load a `tokenizer.json` without padding or truncation, under tokenizers 0.23 or 1.x."""
    tokenizers: Any = import_module("tokenizers")  # only bundles with a pretrained encoder need it
    settings = orjson.loads(tokenizer_json) | {"padding": None, "truncation": None}
    tokenizer = tokenizers.Tokenizer.from_str(orjson.dumps(settings).decode())
    if tokenizers.__version__.startswith("0."):
        return tokenizer
    tokenizers.set_max_threads(1)
    return tokenizer.compile()
