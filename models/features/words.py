"""Word splitting and keyword lookup, shared by training and by served topic models.

Bundles depend on these functions' results, so a change needs a new bundle format version.
"""

import unicodedata

import msgspec
import regex

from models.features.tokenization import UNSPACED_SCRIPTS

IDENTIFIER_TOKEN = "@"  # replaces each handle, email address and URL

WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]"
_ACCOUNT_CHARACTER = rf"[{WORD_CHARACTER}_.+%\-]"
# The lookbehind lets an address start only at the start of a run, which keeps matching linear.
IDENTIFIER_PATTERN = (
    rf"(?:(?<!{_ACCOUNT_CHARACTER}){_ACCOUNT_CHARACTER}++)?@[{WORD_CHARACTER}_]++(?:[.\-][{WORD_CHARACTER}_]++)*+"
    r"|(?:https?://|www\.)[!-~]++"
)
_TOKEN = regex.compile(
    rf"(?V1){IDENTIFIER_PATTERN}"
    rf"|(?<=\w)'{WORD_CHARACTER}{{1,2}}(?!{WORD_CHARACTER})"  # a clitic, as in "it's" and "we'll"
    rf"|{WORD_CHARACTER}++(?:-{WORD_CHARACTER}++)*+"
    r"|(?!(?<=\w)'\w)\S"  # the apostrophe of an elision is dropped
)
_IDENTIFIER = regex.compile(rf"(?V1){IDENTIFIER_PATTERN}")
_INVISIBLE = regex.compile(r"[\p{Cf}\u0640]|(?<=i)\u0307")  # with the Arabic tatweel, and the dot of a folded "İ"
_PUNCTUATION_VARIANTS = str.maketrans("’ʼ‐‒–−־", "''-----")
# Marks in other scripts are vowels or change the consonant, and writers do not omit them.
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}])\p{Mn}+")
_LETTER_VARIANTS = str.maketrans(dict(zip("ıłđøٱیىکةךםןףץ", "ildoاييكهכמנפצ", strict=True)) | {"œ": "oe", "æ": "ae"})


def split_tokens(text: str) -> list[str]:
    """Split `text` into case-folded tokens. A hyphenated compound or an identifier is one token."""
    if text.isascii():
        return _TOKEN.findall(text.lower())
    folded = unicodedata.normalize("NFKC", text).casefold().translate(_PUNCTUATION_VARIANTS)
    return _TOKEN.findall(_INVISIBLE.sub("", folded))


def is_identifier(token: str) -> bool:
    """Return whether `token` is a handle, an email address or a URL."""
    return _IDENTIFIER.match(token) is not None


def fold_accents(word: str) -> str:
    """Remove the accents and vowel points of `word`, and unify the letters that writers interchange."""
    if word.isascii():
        return word
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", unaccented).translate(_LETTER_VARIANTS)


class Lexicon(msgspec.Struct, frozen=True, kw_only=True):
    """The surface forms of a topic list's words. A keyword occurs where the lemmas of its words occur in sequence.

    It is plain data, so a bundle that stores it is unaffected by later changes to the inflection rules.
    """

    lemmas_by_form: dict[str, str] = {}  # a lemma is a word of a keyword, as listed
    parts_by_compound: dict[str, list[str]] = {}  # "checkin" is split if the list has "check in"
    ignore_accents: bool = True  # false for Vietnamese, whose tone marks distinguish common words

    def split_words(self, text: str) -> list[str]:
        """Split `text` into case-folded words, clitics and symbols, with `IDENTIFIER_TOKEN` for each identifier.

        Whitespace always separates words, so the result can be cached for each whitespace-delimited piece.
        """
        words: list[str] = []
        for token in split_tokens(text):
            if token.isalnum() or len(token) == 1:
                words += self.parts_by_compound.get(token, (token,))
            elif is_identifier(token):
                words.append(token if token in self.lemmas_by_form else IDENTIFIER_TOKEN)
            else:
                joined = token.replace("-", "")
                words += [joined] if self.find_lemma(joined) else self.parts_by_compound.get(joined, token.split("-"))
        return words

    def find_lemma(self, word: str) -> str | None:
        """Return the listed word of which `word` is a form, or None."""
        lemma = self.lemmas_by_form.get(word)
        if lemma is None and self.ignore_accents:
            return self.lemmas_by_form.get(fold_accents(word.removeprefix("'")))
        return lemma

    def split_lemmas(self, text: str) -> tuple[str | None, ...]:
        """Return the lemma of each word of `text`, or None for a word that no keyword has."""
        return tuple(map(self.find_lemma, self.split_words(text)))


split_words = Lexicon().split_words  # for text that is read without a topic list
