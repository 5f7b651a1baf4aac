"""Construction of the `Lexicon` of a topic list."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

from models.features.words import WORD_CHARACTER, Lexicon, fold_accents, is_identifier, split_tokens
from training.data.inflection import list_inflections
from training.data.language import Language, detect_language
from training.data.topic_list import Topic

_SPACED_WORD = regex.compile(rf"(?V1){WORD_CHARACTER}+")


def build_lexicon(topics: Sequence[Topic], texts: Sequence[str] = ()) -> Lexicon:
    """Return the surface forms of every keyword of `topics`.

    `texts`, or the list itself without them, only select the inflection rules. None of their words is stored.
    """
    language = detect_language(texts or [text for topic in topics for text in topic.texts])
    topic_names_by_word: dict[str, set[str]] = defaultdict(set)  # the topics of which the word is a whole keyword
    for topic in topics:
        for words in map(_split_keyword, topic.keywords):
            for word in words:
                topic_names_by_word[word] |= {topic.name} if len(words) == 1 else set()
    lemmas_by_form = _assign_lemmas(topic_names_by_word, language)
    compounds = [pair for topic in topics for keyword in topic.keywords for pair in _list_compounds(keyword)]
    parts_by_compound = {
        compound: list(parts)
        for parts in compounds
        for plural_ending in ("", "s")
        if (compound := "".join(parts).replace("'", "") + plural_ending) not in lemmas_by_form
    }
    return Lexicon(
        lemmas_by_form=lemmas_by_form,
        parts_by_compound=parts_by_compound,
        ignore_accents=language is not Language.VIETNAMESE,
    )


def _split_keyword(keyword: str) -> list[str]:
    words = []
    for token in split_tokens(keyword):
        words += [token] if token == "-" or is_identifier(token) else token.split("-")
    return words


def _assign_lemmas(topic_names_by_word: dict[str, set[str]], language: Language) -> dict[str, str]:
    """Map each form to a lemma. Listed forms of one word share a lemma, unless they are different topics' keywords."""
    listed_lemmas: dict[str, str] = {}
    inflected_lemmas: dict[str, str] = {}
    # Whole keywords come first, so that a word of a phrase never joins two of them.
    for word in sorted(topic_names_by_word, key=lambda word: (not topic_names_by_word[word], len(word), word)):
        lemma = word if language is Language.VIETNAMESE else inflected_lemmas.get(fold_accents(word), word)
        if topic_names_by_word[word] and topic_names_by_word[word] != topic_names_by_word[lemma]:
            lemma = word
        listed_lemmas[word] = lemma
        if lemma == word and language is not Language.VIETNAMESE:
            inflected_lemmas[fold_accents(word)] = word
        for form in sorted(list_inflections(word, language)):
            inflected_lemmas.setdefault(form, lemma)
    return inflected_lemmas | listed_lemmas


def _list_compounds(keyword: str) -> Iterator[tuple[str, str]]:
    """Yield the adjacent words of `keyword` that are also written as one, as in "login", "email" and "cant"."""
    words = _split_keyword(keyword)
    for first, second in pairwise(words):
        is_short_phrase = len(words) == 2 and len(first) > 1
        is_hyphenated = f"{first}-{second}" in split_tokens(keyword)
        is_spaced = _SPACED_WORD.fullmatch(first) and _SPACED_WORD.fullmatch(second)
        if second == "'t" or (is_spaced and (is_short_phrase or is_hyphenated)):
            yield first, second
