"""Generation of a word's inflected forms from affix tables. Forms that no language has are harmless."""

from collections.abc import Iterator
from itertools import product

import regex

from models.features.words import fold_accents
from training.data.language import Language

MIN_WORD_LENGTH = 3
MIN_STEM_LENGTH = 4
# An English corpus or a short list can hold words of other languages, but their endings turn "plan" into "plane".
MIN_FOREIGN_STEM_LENGTH_IN_ENGLISH = 6


def _parse_affixes(affixes: str) -> list[str]:
    return ["", *map(fold_accents, affixes.casefold().split())]


_LATIN_NOUN_ENDINGS = _parse_affixes("s x e es en n ne nes a as o os i y u em ach ami ow et ene na")
_LATIN_VERB_ENDINGS = _parse_affixes(
    "er ee ees ez ons ent ar ir ado ada ados adas ido ida ando ei ou are ato ata ati ate t te ern"
)
_TURKISH_POSSESSIVES = ["", "m", "Im", "mIz", "ImIz", "nIz", "InIz", "I", "sI", "In", "sIn"]  # I and A harmonize
_TURKISH_CASES = ["", "I", "yI", "A", "yA", "dA", "tA", "dAn", "tAn", "In", "nIn", "lA", "ylA"]
_CYRILLIC_ENDINGS = _parse_affixes(
    "а я у ю е о ы и і ь ом ем ой ей ою ью ов ев ів ам ям ами ями ах ях ая ое ые ие ый ий ую ого ому ым ых "
    "ть ить ать ил ал ила ала или али ите айте ен ена ено"
)
_GREEK_ENDINGS = _parse_affixes("α ας ες ων η ης ος ο ου οι ους ι ια ιου ιων εις εων τα τος των ω ει ουμε ετε ουν")
_ARABIC_PREFIXES = _parse_affixes("ال و ب ل ف وال بال فال كال لل ولل وبال")
_ARABIC_SUFFIXES = _parse_affixes("ي ك ه ها نا كم هم ات ين ون ان م هاي")  # the last two are Persian
_HEBREW_PREFIXES = _parse_affixes("ה ו ב ל מ ש כ וה וב ול מה שה שב כש")
_HEBREW_SUFFIXES = _parse_affixes("ים ות יות י")

_ENGLISH_IRREGULAR_FORMS = [
    forms.split()
    for forms in (
        *("pay paid", "buy bought", "sell sold", "send sent", "lose lost", "steal stole stolen", "spend spent"),
        *("break broke broken", "freeze froze frozen", "forget forgot forgotten", "withdraw withdrew withdrawn"),
        *("fly flew flown", "child children", "person people", "tooth teeth", "foot feet", "shelf shelves"),
    )
]
# Words that look like inflections of an unrelated word.
_ENGLISH_UNINFLECTED = regex.compile("news|goods|means|series|customs|glasses|shorts|evening|earrings?|united|wedding")
_SHORT_SYLLABLE = regex.compile(r"(?:[^aeiou]*|s?qu)[aeiou][^aeiouwxy]")
_SILENT_E = regex.compile(r".*(?:[^aeiou][aeiou][^aeiouwxy]|[cgsuvz]|[^aeioulr]l)")


def list_inflections(word: str, language: Language) -> set[str]:
    """Return `word` and its inflections, all without accents."""
    word = fold_accents(word)
    if len(word) < MIN_WORD_LENGTH or not word.isalpha() or language is Language.VIETNAMESE:
        return {word}
    if regex.match(r"\p{Arabic}", word):
        forms = _attach_affixes(_list_arabic_stems(word), _ARABIC_PREFIXES, _ARABIC_SUFFIXES)
    elif regex.match(r"\p{Hebrew}", word):
        stem = regex.sub("(?<=...)(?:ה|ת|ימ|ות)$", "", word)
        forms = _attach_affixes([word, stem], _HEBREW_PREFIXES, _HEBREW_SUFFIXES)
    elif regex.match(r"\p{Cyrillic}", word):
        forms = _replace_ending(word, _CYRILLIC_ENDINGS, MIN_STEM_LENGTH)
    elif regex.match(r"\p{Greek}", word):
        forms = _replace_ending(word, _GREEK_ENDINGS, MIN_STEM_LENGTH)
    elif word.isascii():
        forms = _inflect_latin(word, language)
    else:
        forms = set()
    return {word, *forms}


def _attach_affixes(stems: list[str], prefixes: list[str], suffixes: list[str]) -> set[str]:
    return set(map("".join, product(prefixes, stems, suffixes)))


def _list_arabic_stems(word: str) -> list[str]:
    word = regex.sub("^ال(?=....)", "", word)
    # A final ta marbuta, folded to ha, becomes ta before a possessive and is dropped before the plural.
    return [word, regex.sub("ه$", "ت", word), regex.sub("(?<=...)ه$", "ات", word)]


def _replace_ending(word: str, endings: list[str], min_stem_length: int) -> set[str]:
    stems = [word.removesuffix(ending) for ending in endings]
    return _attach_affixes([stem for stem in stems if len(stem) >= min_stem_length], [""], endings)


def _inflect_latin(word: str, language: Language) -> set[str]:
    if language is Language.TURKISH:
        return set(_inflect_turkish(word))
    if language is Language.OTHER:
        plurals = {word + "s", regex.sub("al$", "aux", word), regex.sub("ao$", "oes", word)}
        return plurals | _replace_ending(word, _LATIN_NOUN_ENDINGS + _LATIN_VERB_ENDINGS, MIN_STEM_LENGTH)
    forms = {form for base in _list_english_bases(word) for form in _inflect_english(base)}
    if len(word) >= MIN_FOREIGN_STEM_LENGTH_IN_ENGLISH:
        forms |= {word + "en", regex.sub("[eo]$", "i", word)}
    return {form for form in forms if not _ENGLISH_UNINFLECTED.fullmatch(form)}


def _inflect_turkish(word: str) -> Iterator[str]:
    stems = {word, word[:-1] + word[-1].translate(str.maketrans("kpt", "gbd"))}
    for stem, plural, possessive, case in product(stems, ["", "lAr"], _TURKISH_POSSESSIVES, _TURKISH_CASES):
        suffix = plural + possessive + case
        if regex.search("[aeiou][AI]|[AI][AI]|[^aeiouAI][ys]", stem[-1] + suffix):
            continue
        for low_vowel, high_vowel in product("ae", "iu"):
            yield stem + suffix.replace("A", low_vowel).replace("I", high_vowel)


def _list_english_bases(word: str) -> list[str]:
    """Return the uninflected words from which `word` may derive."""
    if _ENGLISH_UNINFLECTED.fullmatch(word):
        return [word]
    irregular_bases = [forms[0] for forms in _ENGLISH_IRREGULAR_FORMS if word in forms]
    stem = regex.sub(r"(?:ing|ed|es|(?<![siu])s)$", "", word)
    if irregular_bases or stem == word or not regex.search("[aeiouy]", stem):
        return irregular_bases or [word]
    candidates = [stem, stem[:-1], stem[:-1] + "y"]
    if word.endswith("s") or _SILENT_E.fullmatch(stem) or _SHORT_SYLLABLE.fullmatch(stem):
        candidates.append(stem + "e")
    return [word, *(base for base in candidates if len(base) >= MIN_WORD_LENGTH and word in _inflect_english(base))]


def _inflect_english(base: str) -> list[str]:
    """Return `base`, its plural, its past tense and its present participle."""
    irregular_forms = [form for forms in _ENGLISH_IRREGULAR_FORMS if forms[0] == base for form in forms]
    if regex.search("[^aeiou]y$", base):
        return [base, base[:-1] + "ies", base[:-1] + "ied", base + "ing", *irregular_forms]
    plurals = [base + "es"] if regex.search("(?:[sxz]|[cs]h)$", base) else [base + "s"]
    if base.endswith("ee"):
        stems = []  # "feed" is not a form of "fee"
    elif base.endswith("e"):
        stems = [base[:-1]]
    elif _SHORT_SYLLABLE.fullmatch(base):
        stems = [base + base[-1]]  # "planned", but not "planed"
    elif regex.search("[^aeiou][aeiou][^aeiouwxy]$", base):
        stems = [base, base + base[-1]]
    else:
        stems = [base]
    return [base, *plurals, *(stem + ending for stem in stems for ending in ("ed", "ing")), *irregular_forms]
