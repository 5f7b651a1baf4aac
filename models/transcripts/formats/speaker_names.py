"""The decision, over a whole file, of which `Prefix:` texts name speakers and which begin sentences."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import msgspec
import regex

MAX_NAME_LENGTH = 80
# A colon inside a time or a URL does not end a name, and a comma without a space separates cells.
NAME_PATTERN = rf"(?P<speaker>[^\s:：](?:[^:：\t,]|,(?= )){{0,{MAX_NAME_LENGTH - 1}}}?)"
COLON_PATTERN = r"\s{0,2}(?:：|:(?!//|(?<=\d:)\d))"
_MAX_NAME_WORDS = 8
_MAX_LOWER_CASE_WORDS = 4
_MIN_CONVINCING_COUNT = 3

_PREFIX = re.compile(rf"{NAME_PATTERN}{COLON_PATTERN}(?P<text>.*)", re.DOTALL)  # `re` matches it faster
_OPENING_BRACKETS = ("[", "(", "<", "【")
_BRACKETED_PREFIX = regex.compile(
    rf"(?:\[{NAME_PATTERN}\]|\({NAME_PATTERN}\)|<{NAME_PATTERN}>|【{NAME_PATTERN}】)(?P<colon>\s?[:：])?(?P<text>.*)"
)
_QUALIFIER = regex.compile(r"\s*[(\[（][^()\[\]（）]*[)\]）]|\s[|–—/-]\s.*")  # pronouns, a team or a company
_SENTENCE_PUNCTUATION = regex.compile(r'[!?"“”«»„！？。，、;是的を]|です|ます|\p{Ll}{5}\.(?:\s|$)|^[(\[{]')
_NUMBERED_SPEAKER = regex.compile(r"(?i)(?:speaker|spk|sprecher|locuteur|hablante|说话人|話者)[ _-]?(?:\d+|\w|\?)")
_NAME_PARTICLES = regex.compile(
    r"van|von|de[lrns]?|d[aiou]s?|l[ae]|los|te[rn]|bin|ibn|al|el|y|e|from|of|zu|\p{Ll}\p{Lu}.*"
)
_FUNCTION_WORDS = regex.compile(
    r"the|an?|this|that|these|here|there|is|are|was|what|how|why|i|we|you|he|she|it|they|my|our|your|and|but|to|for|in"
    r"|on|at|with|one|two|three|well|so|please|said|says|things?|question|problem|(?:here|that|it|what|there)['’]s"
    r"|das|die|eine?|zwei|ist|und|ich|une?|les?|deux|est|voici|je|una?|uma?|dos|es|que|il|lo|due|het|een|twee"
)
_LABELS = regex.compile(
    r"notes?|warning|attention|important|example|tip|remember|listen|look|again|first|second|finally|ps|p\.s\.|nb"
    r"|(?:step|part|chapter) \w+"
)
_SOUNDS = regex.compile(
    r"(?:\w+ )?(?:musi\w+|música|appla\w+|aplausos|laugh\w*|rires|risas|\w{4,}ing|inaudible|silence)"
)
_MAX_UNSPACED_NAME_LENGTH = 10  # in scripts without spaces, such as Chinese
_UNSPACED_TEXT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Thai}]")


class Prefix(msgspec.Struct, gc=False):
    """A line split at what may be a speaker's name."""

    speaker: str
    text: str
    is_bracketed: bool = False
    has_colon: bool = True


def split_prefix(line: str) -> Prefix | None:
    """Split `Name: text`, `[Name]: text` or `(Name) text`. Return None if `line` has no such form."""
    if line.startswith(_OPENING_BRACKETS) and (match := _BRACKETED_PREFIX.match(line)):
        return Prefix(normalize_name(match["speaker"]), match["text"].strip(), True, match["colon"] is not None)
    if (":" in line or "：" in line) and (parts := _PREFIX.match(line)):
        return Prefix(normalize_name(parts["speaker"]), parts["text"].strip())
    return None


def normalize_name(name: str) -> str:
    """Replace each run of whitespace, such as a no-break space, with one space."""
    return " ".join(name.split())


@lru_cache(256)
def is_proper_name(name: str) -> bool:
    """Return whether `name` is capitalized like a name, in a script that has capitals, and is no sentence."""
    core = _remove_qualifiers(name)
    words = core.split()
    if not 0 < len(words) <= _MAX_NAME_WORDS or _SENTENCE_PUNCTUATION.search(core):
        return False
    if core.lower() == core.upper():  # a script without capitals, a number or an emoji
        return len(words) <= _MAX_LOWER_CASE_WORDS and len(_UNSPACED_TEXT.findall(core)) <= _MAX_UNSPACED_NAME_LENGTH
    lower_case_words = [word for word in words if word[0].islower()]
    return all(map(_NAME_PARTICLES.fullmatch, lower_case_words)) and not words[-1].islower()


@lru_cache(256)
def is_possible_name(name: str) -> bool:
    """Return whether `name` is a proper name, or a few lower-case words that do not read as a sentence."""
    core = _remove_qualifiers(name)
    is_short = 0 < len(core.split()) <= _MAX_LOWER_CASE_WORDS and not _SENTENCE_PUNCTUATION.search(core)
    is_cased = core.lower() != core.upper()
    return is_proper_name(name) or (is_short and is_cased and "," not in core and not _has_function_word(core))


def select_speakers(prefixes: Sequence[Prefix], *, is_expected: bool, is_lenient: bool = False) -> set[str]:
    """Return the speakers among a file's `prefixes`.

    Args:
        prefixes: The prefix of every line that has one.
        is_expected: Whether the file names speakers as a rule, so that less evidence suffices.
        is_lenient: Whether any short prefix is a speaker, as it is when most other prefixes are speakers.
    """
    counts = Counter(prefix.speaker for prefix in prefixes)
    speakers: set[str] = set()
    for prefix in prefixes:
        if prefix.speaker not in speakers and _is_speaker(prefix, counts[prefix.speaker], is_expected=is_expected):
            speakers.add(prefix.speaker)
    if is_lenient or (is_expected and 2 * sum(counts[name] for name in speakers) >= len(prefixes)):
        other_names = {prefix.speaker for prefix in prefixes if prefix.has_colon} - speakers
        speakers.update(filter(_is_short_name, other_names))
    return speakers


def _is_short_name(name: str) -> bool:
    return (
        len(_remove_qualifiers(name).split()) <= 2 and is_possible_name(name) and not _LABELS.fullmatch(name.casefold())
    )


def _is_speaker(prefix: Prefix, count: int, *, is_expected: bool) -> bool:
    name = prefix.speaker
    if _NUMBERED_SPEAKER.fullmatch(name) or (prefix.is_bracketed and prefix.has_colon):
        return True
    if prefix.is_bracketed:  # captions also put sounds in brackets
        is_sound = not prefix.text or _SOUNDS.fullmatch(name.casefold()) or name.islower()
        return not is_sound and is_proper_name(name) and (is_expected or (count > 1 and not name.isupper()))
    if is_expected and count >= _MIN_CONVINCING_COUNT:
        return True
    if _LABELS.fullmatch(name.casefold()):
        return False
    continues_sentence = prefix.text[:1].islower()
    if _UNSPACED_TEXT.match(name):  # neither capitals nor spaces distinguish it from a clause
        return is_proper_name(name) and (is_expected or count > 1)
    if is_proper_name(name):
        return not continues_sentence or name.isupper() or (is_expected and (count > 1 or not _has_function_word(name)))
    if not is_possible_name(name):
        return is_expected and count > 1 and len(name.split()) <= 2
    if count > 1:
        return is_expected or not continues_sentence
    return is_expected and name.islower()


def _remove_qualifiers(name: str) -> str:
    return _QUALIFIER.sub("", name)


def _has_function_word(name: str) -> bool:
    words = name.casefold().split()
    return len(words) > 1 and any(_FUNCTION_WORDS.fullmatch(word.rstrip(",")) for word in words)
