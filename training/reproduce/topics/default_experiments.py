"""The experiments behind the tables of the default topic method."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from models.inference.model import LoadedModel
from training.data.corpus import Corpus
from training.data.keywords import apply_keyword_rule, match_keywords
from training.data.static_embeddings import StaticEmbeddings, load_default_embeddings
from training.data.topic_list import Topic
from training.evaluation.review_sample import MAX_TURNS_PER_CONVERSATION, select_conversations
from training.evaluation.scoring import align_with_gold
from training.evaluation.summary import ModelEvaluation
from training.evaluation.topic_statistics import compute_topic_statistics
from training.export.bundle_writer import build_bundle
from training.export.onnx_export import round_weights
from training.reproduce.topics.common import KeywordList, read_labelled_split, read_training_sample
from training.topics.default.prediction import predict_topics
from training.topics.default.train import build_list_model, train_topic_model
from training.trained_model import TrainedModel

CORRECTION_COUNTS = (50, 500)


class Measurement(msgspec.Struct, kw_only=True):
    """One method's results on a test split. Rates are fractions of the turns that have a gold topic."""

    accuracy: float
    listed_accuracy: float
    unlisted_null_rate: float | None  # None if every gold topic is listed
    confident_share: float | None
    confident_accuracy: float | None
    changes: float  # per conversation
    gold_changes: float | None
    spurious_changes: float | None
    keyword_agreement: float | None  # with unambiguous keywords
    overall_keyword_agreement: float | None


class CorrectionResult(msgspec.Struct, kw_only=True):
    """Test accuracy without corrections, with each of `CORRECTION_COUNTS`, and with all gold training labels."""

    uncorrected: float
    corrected: list[float]
    ceiling: float


def run_keyword_rule(directory: Path, keywords: KeywordList) -> Measurement:
    """Measure the keyword rule."""
    topics = _build_topics(keywords)
    test = _read_split(directory, "test")
    return _measure_labels(apply_keyword_rule(match_keywords(topics, test)), None, test, topics, {})


def run_list_model(directory: Path, keywords: KeywordList) -> Measurement:
    """Measure the model from the list alone."""
    topics = _build_topics(keywords)
    return _measure_model(build_list_model(topics, _load_embeddings(directory)), directory, topics)


def run_training(
    directory: Path, keywords: KeywordList, seed: int, conversation_count: int | None = None, pretrained: bool = True
) -> Measurement:
    """Measure a model that is trained on `conversation_count` unlabelled conversations, or on all."""
    topics = _build_topics(keywords)
    train = _read_unlabelled(directory)
    train = train.select_conversations(
        sorted(np.random.default_rng(seed).permutation(len(train.conversations))[:conversation_count])
    )
    embeddings = _load_embeddings(directory) if pretrained else None
    return _measure_model(train_topic_model(train, topics, embeddings, seed), directory, topics)


def run_corrections(directory: Path, keywords: KeywordList, seed: int) -> CorrectionResult:
    """Correct the conversations that `evaluate --sample` selects, with gold labels in place of a user's."""
    topics = _build_topics(keywords)
    train = _read_unlabelled(directory)
    gold = _read_split(directory, "train")
    embeddings = _load_embeddings(directory)

    def measure_accuracy(conversation_indices: Iterable[int], max_turns: int | None) -> float:
        corrected = Corpus("corrections", [gold.conversations[index][:max_turns] for index in conversation_indices])
        return _measure_model(train_topic_model(train, topics, embeddings, seed, corrected), directory, topics).accuracy

    uncorrected = train_topic_model(train, topics, embeddings, seed)
    evaluation = ModelEvaluation(LoadedModel(build_bundle(uncorrected)), train)
    rng = np.random.default_rng(seed)
    samples = [select_conversations(evaluation, count, "informative", rng) for count in CORRECTION_COUNTS]
    return CorrectionResult(
        uncorrected=_measure_model(uncorrected, directory, topics).accuracy,
        corrected=[measure_accuracy(sample, MAX_TURNS_PER_CONVERSATION) for sample in samples],
        ceiling=measure_accuracy(range(len(gold.conversations)), None),
    )


_read_split = cache(read_labelled_split)


@cache
def _read_unlabelled(directory: Path) -> Corpus:
    return read_training_sample(directory, None)


@cache
def _load_embeddings(directory: Path) -> StaticEmbeddings:
    return load_default_embeddings(_read_unlabelled(directory).texts)


def _build_topics(keywords: KeywordList) -> list[Topic]:
    return [Topic(name, topic_keywords) for name, topic_keywords in keywords.items()]


def _measure_model(trained: TrainedModel, directory: Path, topics: list[Topic]) -> Measurement:
    test = _read_split(directory, "test")
    round_weights(trained.network)
    label_ids, confidences = predict_topics(trained, test)
    return _measure_labels(label_ids, confidences.tolist(), test, topics, trained.info.ambiguous_keywords or {})


def _measure_labels(
    label_ids: np.ndarray,
    confidences: list[float] | None,
    test: Corpus,
    topics: list[Topic],
    ambiguous_keywords: KeywordList,
) -> Measurement:
    names = [*(topic.name for topic in topics), None]
    labels = [names[label_id] for label_id in label_ids.tolist()]
    aligned = align_with_gold("topics", test, names, labels, confidences)
    assert aligned, "the test split has no gold topics"
    scores = aligned.compute_scores()
    matches = match_keywords(topics, test)
    statistics = compute_topic_statistics(matches, ambiguous_keywords, labels, [0] * len(labels), aligned)
    overall_agreement = statistics.overall_keyword_agreement or statistics.keyword_agreement
    is_correct = np.array(aligned.correct)
    is_listed = np.array([gold is not None for gold in aligned.gold])
    return Measurement(
        accuracy=scores.accuracy,
        listed_accuracy=float(is_correct[is_listed].mean()),
        unlisted_null_rate=None if is_listed.all() else float(is_correct[~is_listed].mean()),
        confident_share=scores.confident_share,
        confident_accuracy=scores.confident_accuracy,
        changes=statistics.changes_per_conversation,
        gold_changes=statistics.gold_changes_per_conversation,
        spurious_changes=statistics.spurious_changes_per_conversation,
        keyword_agreement=statistics.keyword_agreement.rate if statistics.keyword_agreement else None,
        overall_keyword_agreement=overall_agreement.rate if overall_agreement else None,
    )
