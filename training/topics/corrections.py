"""Merging user-corrected conversations into the training corpus."""

from collections.abc import Sequence
from typing import NamedTuple

from models.errors import TurnstreamError
from training.data.corpus import NO_TOPIC_NAME, Corpus, Turn
from training.data.keywords import SpecialLabel
from training.data.topic_list import Topic

FINGERPRINT_TURNS = 8  # a corrected conversation is matched to its original by the text of this many first turns
MAX_REPORTED_TOPICS = 5


class MergedCorpus(NamedTuple):
    """A corpus whose first `len(corrected_labels)` turns are user-corrected."""

    corpus: Corpus
    corrected_labels: list[int]  # a topic index or a SpecialLabel


def merge_corrections(corpus: Corpus, corrected_corpus: Corpus | None, topics: list[Topic]) -> MergedCorpus:
    """Prepend the conversations of `corrected_corpus` to `corpus`, and remove their originals."""
    if corrected_corpus is None:
        return MergedCorpus(corpus, [])
    labels = _encode_corrected_labels(corrected_corpus, topics)
    fingerprints = set(map(_compute_fingerprint, corrected_corpus.conversations))
    uncorrected = [turns for turns in corpus.conversations if _compute_fingerprint(turns) not in fingerprints]
    conversations = list(corrected_corpus.conversations) + uncorrected
    return MergedCorpus(Corpus(corpus.name, conversations), labels)


def _encode_corrected_labels(corrected_corpus: Corpus, topics: list[Topic]) -> list[int]:
    labels_by_name: dict[str, int] = {NO_TOPIC_NAME: SpecialLabel.NO_TOPIC, "": SpecialLabel.UNLABELLED}
    labels_by_name |= {topic.name.casefold(): index for index, topic in enumerate(topics)}
    names = [(turn.topic or "").casefold() for turn in corrected_corpus.turns]
    unknown_names = sorted(set(names) - labels_by_name.keys())
    if unknown_names:
        raise TurnstreamError(
            f"{corrected_corpus.name} has topics that the topic list lacks: "
            f"{', '.join(unknown_names[:MAX_REPORTED_TOPICS])}. "
            f"Correct the spelling, add them to the list, or use `{NO_TOPIC_NAME}`."
        )
    if not any(names):
        raise TurnstreamError(f'{corrected_corpus.name} has no "topic" labels')
    return [labels_by_name[name] for name in names]


def _compute_fingerprint(turns: Sequence[Turn]) -> tuple[str, ...]:
    return tuple(turn.text.strip() for turn in turns[:FINGERPRINT_TURNS])
