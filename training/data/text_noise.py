"""Rewrites clean text in the styles of speech recognition, verbatim transcription, chat and social media."""

import string
from collections.abc import Callable
from random import Random

from training.data.augmentation import strip_text

type TextStyle = Callable[[str, Random], str]

# Probabilities per word
FILLER_PROBABILITY = 0.05
REPETITION_PROBABILITY = 0.03
RECOGNITION_ERROR_PROBABILITY = 0.04
TYPO_PROBABILITY = 0.06
# The probability of each change to a whole message
CHANGE_PROBABILITY = 0.35
ANNOTATION_PROBABILITY = 0.1  # per utterance
MIN_WORDS_FOR_ERRORS = 4  # an error in a shorter text can change its act

FILLERS = ("uh", "um", "uh", "er", "you know", "like")
SOUNDS = ("noise", "laughter", "cough", "breathing", "inaudible", "static", "sigh", "unk", "music", "pause")
MISRECOGNIZED_WORDS = ("a", "the", "and", "in", "to", "of", "it", "that", "for", "on", "or", "at", "there", "an")
EMOJI = "😀😊🙂😅😂😉🙏👍❤✨🎉🤔😕😞😢😭😡😤🙄👎🤷🔥"


def generate_random_word(rng: Random, alphabet: str = string.ascii_lowercase) -> str:
    """Return 3 to 10 random characters of `alphabet`."""
    return "".join(rng.choices(alphabet, k=rng.randint(3, 10)))


def add_disfluencies(text: str, rng: Random) -> str:
    """Insert fillers, repetitions and annotations of sounds, as in a verbatim transcript."""
    words = []
    for word in text.split():
        if rng.random() < FILLER_PROBABILITY:
            words.append(f"{rng.choice(FILLERS)},")
        if rng.random() < REPETITION_PROBABILITY:
            words.append(f"{word},")
        words.append(word)
    if words and rng.random() < ANNOTATION_PROBABILITY:
        words.insert(rng.randint(0, len(words)), rng.choice(["[{}]", "<{}>", "({})"]).format(rng.choice(SOUNDS)))
    return " ".join(words)


def add_recognition_errors(text: str, rng: Random) -> str:
    """Add disfluencies, remove case and punctuation, and delete or substitute some words."""
    words = strip_text(add_disfluencies(text, rng)).split()
    if len(words) >= MIN_WORDS_FOR_ERRORS:
        for index in range(len(words)):
            if rng.random() < RECOGNITION_ERROR_PROBABILITY:
                words[index] = rng.choice(["", rng.choice(MISRECOGNIZED_WORDS)])
    return " ".join(filter(None, words))


def add_typos(text: str, rng: Random) -> str:
    """Misspell some words, and at random drop apostrophes, capitals and the final punctuation."""
    text = " ".join(_misspell_word(word, rng) if rng.random() < TYPO_PROBABILITY else word for word in text.split())
    if rng.random() < CHANGE_PROBABILITY:
        text = text.replace("'", "").replace("’", "")
    if rng.random() < CHANGE_PROBABILITY:
        text = text.lower()
    if rng.random() < CHANGE_PROBABILITY:
        text = text.rstrip(".?!") or text
    return text


def add_social_media_markup(text: str, rng: Random) -> str:
    """Add typos, and at random a handle, an emoji, a link, a hashtag or a signature."""
    identifier = generate_random_word(rng, string.ascii_letters + string.digits)
    handle = rng.choice([generate_random_word(rng).title(), identifier, str(rng.randrange(10**6))])
    emoji = rng.choice([*EMOJI, ":)", ":(", "lol"]) * rng.randint(1, 2)
    suffix = rng.choice(
        [
            f"https://t.co/{identifier}",
            f"www.{identifier}.com/help",
            f"#{identifier}",
            f"^{identifier[:2]}",
            "@" + handle,
        ]
    )
    parts = [add_typos(text, rng)]
    if rng.random() > CHANGE_PROBABILITY:
        parts.insert(0, f"@{handle}")
    parts += [part for part in (emoji, suffix) if rng.random() < CHANGE_PROBABILITY]
    return " ".join(parts)


def _misspell_word(word: str, rng: Random) -> str:
    """Delete, double, substitute or transpose one character after the first."""
    if len(word) < 4:
        return word
    index = rng.randrange(1, len(word) - 1)
    first = word[index]
    second = word[index + 1]
    replacement = rng.choice([second, first * 2 + second, rng.choice(string.ascii_lowercase) + second, second + first])
    return word[:index] + replacement + word[index + 2 :]


TEXT_STYLES: dict[str, TextStyle] = {
    "disfluencies": add_disfluencies,
    "recognition errors": add_recognition_errors,
    "typos": add_typos,
    "social media": add_social_media_markup,
}
