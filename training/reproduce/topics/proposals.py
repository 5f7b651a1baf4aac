"""A model trained on the list that `keywords` proposes, against k-means on the same embeddings."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np
import yaml
from scipy.optimize import linear_sum_assignment

from training.data.clustering import cluster_vectors, compute_centroids
from training.data.corpus import Corpus
from training.data.openings import find_request_turns
from training.data.static_embeddings import StaticEmbeddings, load_default_embeddings
from training.data.topic_list import Topic
from training.reproduce.corpora import find_corpora
from training.reproduce.markdown import format_percent, format_table
from training.reproduce.runner import Experiment, ExperimentRunner
from training.reproduce.topics.common import read_labelled_split, read_training_sample
from training.topics.default.prediction import predict_topics
from training.topics.default.train import train_topic_model
from training.topics.suggestions.proposal import MAX_CLUSTERS, propose_topics

CORPORA = ("abcd", "abcd-tickets", "natcs-banking", "natcs-insurance", "harper")
MAX_CONVERSATIONS = 2000


class MatchedAccuracy(msgspec.Struct):
    """Test accuracy after matching clusters to gold topics on the dev split."""

    one_to_one: float
    many_to_one: float


class ProposalResult(msgspec.Struct):
    """The number of proposed topics, and the accuracy of each method with that many clusters."""

    topic_count: int
    accuracies: dict[str, MatchedAccuracy]


def run_proposal(directory: Path, seed: int) -> ProposalResult:
    """Propose a list, train on it unedited, and score it beside k-means."""
    train = read_training_sample(directory, MAX_CONVERSATIONS, seed)
    splits = [read_labelled_split(directory, split) for split in ("dev", "test")]
    embeddings = load_default_embeddings(train.texts)
    proposed = yaml.safe_load(propose_topics(train, MAX_CLUSTERS, embeddings, seed))
    topics = [Topic(name, keywords) for name, keywords in proposed.items()]
    trained = train_topic_model(train, topics, embeddings, seed)
    labels = {"Proposed list": [np.asarray(predict_topics(trained, split).label_ids) for split in splits]}
    for name, embed in (("k-means on requests", _embed_requests), ("k-means on conversations", _embed_conversations)):
        vectors = embed(train, embeddings)
        clusters = cluster_vectors(vectors, len(topics), np.random.default_rng(seed))
        centroids = compute_centroids(vectors, clusters, len(topics))
        labels[name] = [
            (embed(split, embeddings) @ centroids.T).argmax(1)[split.conversation_indices] for split in splits
        ]
    return ProposalResult(
        len(topics), {name: _score_clusters(splits, each, len(topics)) for name, each in labels.items()}
    )


def _embed_requests(corpus: Corpus, embeddings: StaticEmbeddings) -> np.ndarray:
    requests = find_request_turns(corpus)
    return embeddings.embed_texts([" ".join(corpus.texts[index] for index in indices) for indices in requests])


def _embed_conversations(corpus: Corpus, embeddings: StaticEmbeddings) -> np.ndarray:
    return embeddings.embed_texts([" ".join(corpus.texts[start:stop]) for start, stop in pairwise(corpus.offsets)])


def _score_clusters(splits: list[Corpus], labels: list[np.ndarray], cluster_count: int) -> MatchedAccuracy:
    """Score per-turn `labels` of the dev and test `splits`. A label of `cluster_count`, no topic, is always wrong."""
    names = sorted({turn.topic for split in splits for turn in split.turns if turn.topic})
    counts = np.zeros((len(splits), cluster_count + 1, len(names)))
    for split_counts, split, split_labels in zip(counts, splits, labels, strict=True):
        for turn, label in zip(split.turns, split_labels, strict=True):
            if turn.topic:
                split_counts[label, names.index(turn.topic)] += 1
    dev_counts, test_counts = counts[:, :cluster_count]
    turn_count = counts[-1].sum()
    return MatchedAccuracy(
        one_to_one=test_counts[linear_sum_assignment(dev_counts, maximize=True)].sum() / turn_count,
        many_to_one=test_counts[np.arange(cluster_count), dev_counts.argmax(1)].sum() / turn_count,
    )


def build_tables(root: Path, runner: ExperimentRunner, seed_count: int) -> Iterator[str]:
    """Run the comparison on the corpora in `root`, and yield its Markdown section."""
    rows = []
    for corpus, directory in find_corpora(root, CORPORA).items():
        experiments = {seed: Experiment(run_proposal, directory, {"seed": seed}) for seed in range(seed_count)}
        results = list(runner.run_all(experiments).values())
        methods = list(results[0].accuracies)
        cells = [_format_mean_accuracy([result.accuracies[method] for result in results]) for method in methods]
        rows.append([corpus, round(fmean(result.topic_count for result in results)), *cells])
    yield format_table("Proposed lists: test accuracy, one-to-one / many-to-one", ["Corpus", "Topics", *methods], rows)


def _format_mean_accuracy(accuracies: list[MatchedAccuracy]) -> str:
    one_to_one = fmean(accuracy.one_to_one for accuracy in accuracies)
    many_to_one = fmean(accuracy.many_to_one for accuracy in accuracies)
    return f"{format_percent(one_to_one)} / {format_percent(many_to_one)}"
