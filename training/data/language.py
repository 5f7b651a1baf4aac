"""Coarse language detection, which selects inflection rules and default embeddings."""

from collections.abc import Sequence
from enum import Enum, auto

import regex

from models.features.words import split_words

MAX_SAMPLED_TEXTS = 1000
MAX_SAMPLED_CHARACTERS = 300  # of each text
MIN_EVIDENCE_FRACTION = 0.05  # of the sampled words

_FOREIGN_FUNCTION_WORD = regex.compile(
    "de|la|le|les|je|vous|est|une|pour|pas|mon|el|que|por|una|para|mi|los|che|di|il|sono|um|uma|meu|"
    "der|das|ich|und|ist|nicht|ein|eine|ik|het|een|niet|jag|och|jeg|ikke|nie|jest|bir|ve|yang|saya"
)
_TURKISH_LETTER = regex.compile("[ğışə]")
_VIETNAMESE_LETTER = regex.compile("[ơư\u1ea0-\u1ef9]")


class Language(Enum):
    """The languages that need rules of their own."""

    ENGLISH = auto()
    TURKISH = auto()
    VIETNAMESE = auto()
    OTHER = auto()


def sample_words(texts: Sequence[str]) -> list[str]:
    """Return the words of evenly spaced `texts`, without numbers and symbols."""
    step = 1 + len(texts) // MAX_SAMPLED_TEXTS
    return [word for text in texts[::step] for word in split_words(text[:MAX_SAMPLED_CHARACTERS]) if word.isalpha()]


def detect_language(texts: Sequence[str]) -> Language:
    """Return the language of `texts`, which is English unless they show evidence of another."""
    words = sample_words(texts)
    threshold = MIN_EVIDENCE_FRACTION * len(words)
    if sum(1 for word in words if _VIETNAMESE_LETTER.search(word)) > threshold:
        return Language.VIETNAMESE
    if sum(1 for word in words if _TURKISH_LETTER.search(word)) > threshold:
        return Language.TURKISH
    if sum(1 for word in words if not word.isascii() or _FOREIGN_FUNCTION_WORD.fullmatch(word)) > threshold:
        return Language.OTHER
    return Language.ENGLISH
