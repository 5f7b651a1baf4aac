"""The accuracy of a summary's contact reason beside that of the turns, on corpora with one topic a conversation."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import msgspec

from models.inference.model import LoadedModel
from models.records.events import Label
from training.data.corpus import Corpus
from training.data.static_embeddings import load_default_embeddings
from training.data.topic_list import Topic
from training.evaluation.scoring import label_corpus
from training.export.bundle_writer import build_bundle
from training.reporting.contacts import summarize_labels
from training.reproduce.corpora import find_corpora
from training.reproduce.markdown import format_percent, format_table
from training.reproduce.runner import Experiment, ExperimentRunner
from training.reproduce.topics.common import KeywordList, read_keyword_list, read_labelled_split, read_training_sample
from training.topics.default.train import train_topic_model

CORPORA = ("abcd", "harper")


class ReasonScores(msgspec.Struct, kw_only=True):
    """Accuracies on the conversations that have a gold topic."""

    conversation_count: int
    turn_accuracy: float  # over all turns that have a gold topic
    mean_turn_accuracy: float  # the mean of each conversation's turn accuracy
    reason_accuracy: float


def score_reasons(labels: Sequence[Label], test: Corpus) -> ReasonScores:
    """Score one label for each turn of `test`. A conversation's gold reason is its first gold topic."""
    turn_results = []
    reason_results = []
    for turns, (start, stop) in zip(test.conversations, pairwise(test.offsets), strict=True):
        pairs = [(turn.topic, label["topic"]) for turn, label in zip(turns, labels[start:stop], strict=True)]
        gold_topics = [gold for gold, _ in pairs if gold]
        if gold_topics:
            turn_results.append([gold == predicted for gold, predicted in pairs if gold])
            reason_results.append(summarize_labels(labels[start:stop]).reason == gold_topics[0])
    return ReasonScores(
        conversation_count=len(reason_results),
        turn_accuracy=fmean(result for results in turn_results for result in results),
        mean_turn_accuracy=fmean(map(fmean, turn_results)),
        reason_accuracy=fmean(reason_results),
    )


def run_reasons(directory: Path, keywords: KeywordList, seed: int) -> ReasonScores:
    """Train on the unlabelled training split, and score the exported model on the test split."""
    train = read_training_sample(directory, None)
    topics = [Topic(name, topic_keywords) for name, topic_keywords in keywords.items()]
    trained = train_topic_model(train, topics, load_default_embeddings(train.texts), seed)
    test = read_labelled_split(directory, "test")
    return score_reasons(label_corpus(LoadedModel(build_bundle(trained)), test), test)


def build_tables(root: Path, list_directory: Path, runner: ExperimentRunner, seed_count: int) -> Iterator[str]:
    """Yield a table with the mean of `seed_count` models for each of `CORPORA` in `root`."""
    rows = []
    for name, directory in find_corpora(root, CORPORA).items():
        options = {"keywords": read_keyword_list(list_directory, name)}
        experiments = {seed: Experiment(run_reasons, directory, options | {"seed": seed}) for seed in range(seed_count)}
        results = list(runner.run_all(experiments).values())
        accuracies = [
            fmean(getattr(result, field) for result in results)
            for field in ("turn_accuracy", "mean_turn_accuracy", "reason_accuracy")
        ]
        rows.append([name, f"{results[0].conversation_count:,}", *map(format_percent, accuracies)])
    header = ["Corpus", "Conversations", "Turns", "Turns, mean by conversation", "Contact reason"]
    yield format_table("Contact reasons", header, rows)
