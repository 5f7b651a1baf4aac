"""Selection of the words that can name a contact reason: not function words, pleasantries or proper names."""

from collections import Counter
from collections.abc import Callable, Sequence

import regex

from training.data.clustering import normalize_rows
from training.data.static_embeddings import StaticEmbeddings

MIN_NAME_CONTEXT_FRACTION = 0.5  # of a word's occurrences, for it to be a name
MAX_CAPITALIZED_FRACTION = 0.25  # of the distinct words; above it, the language capitalizes its nouns
MIN_NAME_SIMILARITY = 0.23
MAX_SHORT_WORD_FRACTION = 0.1  # of the texts; a short word above it is a function word, in any language

_STOP_WORD = regex.compile(
    "a|about|actually|after|again|ago|all|also|am|an|and|any|anything|are|as|at|be|because|been|before|being|but|by|"
    "can|could|did|didn|do|does|doesn|doing|don|for|from|get|getting|go|going|gonna|got|had|has|have|haven|having|he|"
    "her|here|him|his|how|i|if|im|in|into|is|isn|it|its|just|know|let|like|looking|make|may|me|might|mine|more|my|"
    "need|needed|no|not|now|of|on|one|only|or|our|please|really|say|says|see|she|should|so|some|something|still|"
    "sure|tell|than|that|the|their|them|then|there|these|they|thing|think|this|those|to|too|trying|us|very|wanna|want|"
    "wanted|was|we|well|were|what|when|where|which|who|why|will|with|won|wondering|would|you|your|"
    "afternoon|alright|bye|call|calling|dear|evening|fine|good|great|guys|hello|help|hey|hi|hoping|morning|mhm|name|"
    "oh|ok|okay|question|questions|right|sir|sorry|thank|thanks|today|uh|um|yeah|yep|yes|"
    "zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]+teen|"
    "(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|"
    "yesterday|tomorrow|earlier|always|many|much|guess|tried|saying|(?:could|would|should|was|has|are)n|"
    "[我你您他的了吗呢吧啊哈是在有和想要请帮给个一下好找这那么什能可以谢问去家麻烦]+"
)
_SHORT_WORD = regex.compile(r"\p{Cased}{1,3}")
_SAMPLE_NAMES = ["john", "mary", "david", "jennifer", "smith", "johnson", "williams", "garcia", "chen", "ahmed"]
_CAPITALIZED_WORD = regex.compile(r"(?<=[\p{L},] )\p{Lu}\p{Ll}+\b")
_UNCAPITALIZED_WORD = regex.compile(r"\b(?:\p{Ll}|\p{Lu}{2})\p{L}*")  # in lower case, or an acronym
_INTRODUCED_NAME = regex.compile(r"(?i)\bname(?: is|'s) (\p{L}+)(?: (\p{L}+))?")


def select_content_words(
    words: list[str], texts: Sequence[str], split_text: Callable[[str], list[str]], embeddings: StaticEmbeddings | None
) -> list[str]:
    """Return those of `words` that can name a contact reason, judging by their use in `texts`."""
    counts = Counter(word for text in texts for word in set(split_text(text)))
    candidates = [word for word in words if counts[word] and word.isalpha() and not _STOP_WORD.fullmatch(word)]
    excluded = _find_names(candidates, counts, texts)
    if embeddings:
        similarities = embeddings.embed_texts(candidates) @ normalize_rows(embeddings.embed_texts(_SAMPLE_NAMES).sum(0))
        excluded |= {word for word, value in zip(candidates, similarities, strict=True) if value > MIN_NAME_SIMILARITY}
    for word in filter(_SHORT_WORD.fullmatch, candidates):
        if len(word) == 1 or counts[word] > MAX_SHORT_WORD_FRACTION * len(texts):
            excluded.add(word)
    return [word for word in candidates if word not in excluded]


def _find_names(words: list[str], counts: Counter[str], texts: Sequence[str]) -> set[str]:
    """Return the `words` that are always capitalized, mostly capitalized mid-sentence, or mostly after "name is"."""

    def select_dominated(context_counts: Counter[str]) -> set[str]:
        return {word for word in words if context_counts[word] > MIN_NAME_CONTEXT_FRACTION * counts[word]}

    capitalized = select_dominated(
        Counter(word.casefold() for text in texts for word in set(_CAPITALIZED_WORD.findall(text)))
    )
    lowercase_words = {word.casefold() for text in texts for word in _UNCAPITALIZED_WORD.findall(text)}
    capitalized |= {word for word in words if word not in lowercase_words and word != word.upper()}
    introduced = select_dominated(
        Counter(word.casefold() for text in texts for name in _INTRODUCED_NAME.findall(text) for word in name)
    )
    return introduced if len(capitalized) > MAX_CAPITALIZED_FRACTION * len(words) else introduced | capitalized
