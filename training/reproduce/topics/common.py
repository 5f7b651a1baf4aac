"""Data loading and scoring that the topic experiments share."""

from pathlib import Path

import msgspec
import numpy as np

from training.data.corpus import Corpus, read_corpus
from training.data.keywords import match_keywords
from training.data.topic_list import Topic, read_topics
from training.evaluation.metrics import SegmentationScores
from training.evaluation.scoring import align_with_gold
from training.reproduce.corpora import find_split

type KeywordList = dict[str, list[str]]


class TopicScores(msgspec.Struct, kw_only=True):
    """One method's scores on one test set. A method that only segments has no accuracy."""

    segmentation: SegmentationScores
    accuracy: float | None = None
    subset_accuracy: dict[str, float] = {}


def read_keyword_list(directory: Path, corpus: str) -> KeywordList:
    """Read the keywords of `corpus` from `directory`."""
    return {topic.name: topic.keywords for topic in read_topics(str(directory / f"{corpus}.yaml"))}


def read_training_sample(directory: Path, conversation_count: int | None, seed: int = 0) -> Corpus:
    """Read a random sample of the training split, without its gold labels."""
    train = read_corpus(find_split(directory, "train"))
    indices = np.random.default_rng(seed).permutation(len(train.conversations))[:conversation_count]
    return train.select_conversations(sorted(indices))


def read_labelled_split(directory: Path, split: str) -> Corpus:
    """Read `split` with its gold topics."""
    return read_corpus(find_split(directory, split), ["topic"])


def select_matched_topics(keywords: KeywordList, train: Corpus) -> list[Topic]:
    """Drop the topics that have no match in `train`. A sample may lack a rare topic, which training rejects."""
    topics = [Topic(name, topic_keywords) for name, topic_keywords in keywords.items()]
    matches = match_keywords(topics, train)
    return [topic for topic, turn_indices in zip(topics, matches.turn_indices, strict=True) if any(turn_indices)]


def score_labels(labels: list[str | None], test: Corpus, topics: list[Topic]) -> TopicScores:
    """Score one topic name, or None, for each turn of `test`."""
    aligned = align_with_gold("topics", test, [topic.name for topic in topics], labels)
    assert aligned, "the test split has no gold topics"
    scores = aligned.compute_scores()
    correct = np.array(aligned.correct)
    is_listed = np.array([gold is not None for gold in aligned.gold])
    has_keyword = match_keywords(topics, test).counts[aligned.turn_indices].sum(1) > 0
    masks = {"listed": is_listed, "unlisted": ~is_listed, "with_keyword": has_keyword, "without_keyword": ~has_keyword}
    return TopicScores(
        segmentation=msgspec.convert(scores, SegmentationScores, from_attributes=True),
        accuracy=scores.accuracy,
        subset_accuracy={name: float(correct[mask].mean()) for name, mask in masks.items() if mask.any()},
    )
