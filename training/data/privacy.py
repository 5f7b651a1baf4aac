"""The rules for which words of the transcripts a bundle may store."""

import unicodedata
from functools import lru_cache

import regex

from models.features.words import IDENTIFIER_PATTERN, WORD_CHARACTER

MIN_CONVERSATION_COUNT = 5
MIN_CONVERSATION_FRACTION = 0.0005  # in a large corpus, one customer can have many conversations

_STREET_TYPES = "street|st|avenue|ave|road|rd|lane|ln|drive|dr|boulevard|blvd|court|ct|terrace|crescent|parkway|highway"
_STREET_PREFIXES = "rue|avenue|boulevard|calle|avenida|rua|viale"
_CODE_CHARACTER = rf"[{WORD_CHARACTER}_\-]"
_ADDRESS = regex.compile(
    rf"(?i)(?<!\d)\d{{1,6}}[a-z]?,? (?:(?:\p{{L}}{{1,30}}\.? ){{1,3}}(?:{_STREET_TYPES})\b"
    rf"|(?:{_STREET_PREFIXES})(?: \p{{L}}++){{1,3}})"
)
_PRIVATE_WORD = regex.compile(
    rf"(?V1i){IDENTIFIER_PATTERN}"
    # A host name, a user name with an underscore, or any word or code that contains a digit.
    rf"|(?<![{_CODE_CHARACTER}.])(?:{_CODE_CHARACTER}++\.)+(?:com|org|net|edu|gov|io|co|ly|uk|de|fr|cn)\b(?:[./][!-~]*)?"
    rf"|(?<!{_CODE_CHARACTER})(?={_CODE_CHARACTER}*?[\p{{N}}_]){_CODE_CHARACTER}++"
)
_PRIVATE_TEXT_HINT = regex.compile(r"[\p{N}@_]|\.\w|://")  # much faster, and absent from most utterances
_PRIVATE_SPEAKER = regex.compile(r"@|://|\p{N}\P{N}*\p{N}\P{N}*\p{N}")  # "speaker_01" is a role


def remove_private_text(text: str, replacement: str = " ") -> str:
    """Return `text` with `replacement` for its numbers, codes, street addresses, email addresses, URLs and handles."""
    text = unicodedata.normalize("NFKC", text)
    if not _PRIVATE_TEXT_HINT.search(text):
        return text
    # An address becomes a number, which the next step replaces.
    pieces = _ADDRESS.sub(" 0 ", text).split()
    return " ".join(piece if piece.isalpha() else _remove_private_words(piece, replacement) for piece in pieces)


@lru_cache(1 << 16)
def _remove_private_words(piece: str, replacement: str) -> str:
    return _PRIVATE_WORD.sub(replacement, piece)


def is_private_speaker(speaker: str) -> bool:
    """Return whether `speaker` is an email address, a handle, a phone number or an ID."""
    return _PRIVATE_SPEAKER.search(speaker) is not None


def compute_min_conversations(conversation_count: int) -> int:
    """Return how many of `conversation_count` conversations must use a word before a bundle may store it."""
    return max(MIN_CONVERSATION_COUNT, round(MIN_CONVERSATION_FRACTION * conversation_count))
