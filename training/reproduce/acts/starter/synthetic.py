"""Model-written utterances: the fixed test cases, and training examples that are sampled from templates."""

import re
from itertools import chain
from random import Random

import yaml

from models.features.tokenization import tokenize
from training.data.corpus import Corpus, Turn
from training.data.text_noise import EMOJI, generate_random_word
from training.reproduce.acts.starter import DATA_DIRECTORY

SPEAKERS = ("customer", "agent")
EXTRA_SENTENCE_PROBABILITY = 0.3
NONSENSE_PROBABILITY = 0.03
# Per word. Unfamiliar words in a sentence, such as product names, must not make it `other`.
INSERTION_PROBABILITY = 0.03
# The templates of these acts are sampled more often, because the corpora have few such turns.
ACT_WEIGHTS = {"complaint": 1.5, "escalation": 1.5, "inform": 2.5, "thanks": 2.0}

# The acts that may precede and follow a sentence without changing the act of its turn (docs/acts.md).
_PRECEDING_ACTS = {
    ("customer", "escalation"): ("complaint", "complaint", "greeting", "decline", "accept", "inform"),
    ("customer", "complaint"): ("complaint", "greeting", "inform", "thanks", "decline", "accept"),
    ("customer", "request"): ("greeting", "inform", "thanks", "accept", "apology"),
    ("customer", "question"): ("greeting", "inform", "thanks", "acknowledge", "apology"),
    ("customer", "inform"): ("inform", "inform", "greeting", "acknowledge", "apology"),
    ("customer", "thanks"): ("acknowledge", "thanks"),
    ("agent", "offer"): ("apology", "thanks", "inform"),
    ("agent", "request"): ("apology", "apology", "thanks", "inform"),
    ("agent", "question"): ("apology", "apology", "thanks", "inform", "offer"),
    ("agent", "inform"): ("apology", "thanks", "inform"),
    ("agent", "hold"): ("apology", "thanks"),
}
_FOLLOWING_ACTS = {
    ("customer", "escalation"): ("complaint", "complaint", "thanks", "inform"),
    ("customer", "complaint"): ("complaint", "request", "question", "inform"),
    ("customer", "request"): ("inform", "thanks"),
    ("customer", "question"): ("inform", "thanks", "question"),
    ("customer", "inform"): ("inform",),
    ("agent", "decline"): ("apology", "inform"),
    ("agent", "request"): ("thanks", "offer"),
}
_SLOT = re.compile(r"\$([a-z_]+)")
_INNERMOST_CHOICE = re.compile(r"\{([^{}]*)\}")


def read_written_cases(split: str) -> Corpus:
    """Return the cases of `written-{split}.yaml`, each as a conversation of one turn."""
    document = yaml.safe_load((DATA_DIRECTORY / f"written-{split}.yaml").read_bytes())
    lines = _split_lines(document)
    conversations = [[Turn(text, speaker, act)] for (speaker, act), texts in lines.items() for text in texts]
    return Corpus(f"written-{split}.yaml", conversations)


def _split_lines(document: dict[str, dict[str, str]]) -> dict[tuple[str, str], list[str]]:
    return {(speaker, act): text.splitlines() for speaker in SPEAKERS for act, text in document[speaker].items()}


class TurnGenerator:
    """Samples labelled turns from `templates.yaml`. `words` is the source of inserted words and of nonsense."""

    def __init__(self, words: list[str], rng: Random) -> None:
        document = yaml.safe_load((DATA_DIRECTORY / "templates.yaml").read_bytes())
        self._slots: dict[str, str] = document["slots"]
        self._templates = _split_lines(document)
        self._weights = [len(lines) * ACT_WEIGHTS.get(act, 1) for (_, act), lines in self._templates.items()]
        self._words = words
        self._rng = rng

    def generate_turn(self) -> Turn:
        """Return a turn of one to three sentences."""
        rng = self._rng
        if rng.random() < NONSENSE_PROBABILITY:
            return Turn(self._generate_nonsense(), "customer", "other")
        [(speaker, act)] = rng.choices(list(self._templates), self._weights)
        acts = [*self._sample_acts(_PRECEDING_ACTS.get((speaker, act))), act]
        acts += self._sample_acts(_FOLLOWING_ACTS.get((speaker, act)))
        sentences = [self.expand_template(rng.choice(self._templates[speaker, each])) for each in acts]
        words = " ".join(sentences).split()
        for index in range(3, len(words)):
            if rng.random() < INSERTION_PROBABILITY:
                words.insert(index, rng.choice(self._words))
        return Turn(" ".join(words), speaker, act)

    def expand_template(self, template: str) -> str:
        """Resolve every slot and choice of `template`."""
        while _SLOT.search(template):
            template = _SLOT.sub(lambda match: f"{{{self._slots[match[1]]}}}", template)
        while "{" in template:
            template = _INNERMOST_CHOICE.sub(lambda match: self._rng.choice(match[1].split("|")), template)
        return template[:1].upper() + template[1:]

    def list_words(self) -> list[str]:
        """Return the words of the templates and the emoji that noise adds, in alphabetical order."""
        text = " ".join([*self._slots.values(), *chain.from_iterable(self._templates.values()), EMOJI])
        return sorted(token for token in set(tokenize(text)) if not token.isdigit())

    def _sample_acts(self, acts: tuple[str, ...] | None) -> list[str]:
        return [self._rng.choice(acts)] if acts and self._rng.random() < EXTRA_SENTENCE_PROBABILITY else []

    def _generate_nonsense(self) -> str:
        rng = self._rng
        random_characters = [generate_random_word(rng) for _ in range(rng.randint(1, 8))]
        random_words = rng.choices(self._words, k=rng.randint(4, 10))
        return " ".join(rng.choice([random_characters, random_characters, random_words]))
