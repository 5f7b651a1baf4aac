"""The individual experiments of Takanobu et al. (2018)."""

import time
from copy import deepcopy
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
from torch import Tensor

from training.data.corpus import Corpus
from training.data.keywords import apply_keyword_rule, match_keywords, subsample_corpus
from training.data.static_embeddings import load_default_embeddings
from training.data.topic_list import Topic
from training.evaluation.metrics import compute_segmentation_scores
from training.reproduce.topics import baselines
from training.reproduce.topics.common import (
    KeywordList,
    TopicScores,
    read_labelled_split,
    read_training_sample,
    score_labels,
    select_matched_topics,
)
from training.topics.paper.noisy_labels import assign_keyword_labels, assign_noisy_labels
from training.topics.paper.train import MAX_TURNS, PaperTrainer, RefinementConfig
from training.topics.paper.validation import RoundScores, find_best_round
from training.topics.suggestions.review import ListReview

PLOTTED_CONVERSATION_COUNT = 6

type PlottedLabels = list[list[str | None]]  # by conversation


class StageResult(msgspec.Struct, kw_only=True):
    """The test scores of one labelling, and its labels for the plotted conversations."""

    scores: TopicScores
    plotted_labels: PlottedLabels


class RefinementResult(msgspec.Struct, kw_only=True):
    """One refinement of the pre-trained networks. The lists start at round 0."""

    selected: StageResult
    selected_round: int
    rounds: list[RoundScores]
    accuracies: list[float | None]  # on the test split; they affect neither stopping nor selection
    cpu_seconds: float  # with pre-training


class PaperResult(msgspec.Struct, kw_only=True):
    """The stages up to pre-training, and each refinement that starts from there."""

    stages: dict[str, StageResult]
    refinements: dict[str, RefinementResult]
    hlstm_agreement: float  # with the noisy labels, on the test split
    policy_agreement: float  # with the HLSTM
    plotted_gold: PlottedLabels


def run_paper_method(
    directory: Path,
    keywords: KeywordList,
    conversation_count: int | None,
    configs: dict[str, RefinementConfig],
    keyword_count: int | None = None,
) -> PaperResult:
    """Pre-train once, with the list as it is or with `keyword_count` keywords a topic, and refine by each config."""
    train = read_training_sample(directory, conversation_count)
    test = read_labelled_split(directory, "test")
    topics = select_matched_topics(keywords, train)
    if keyword_count:
        topics = _resize_keyword_lists(topics, train, keyword_count)
    start_time = time.process_time()
    pretrained = PaperTrainer(train, topics, 0, load_default_embeddings(train.texts))
    pretrained.pretrain()
    pretraining_seconds = time.process_time() - start_time

    matches = match_keywords(topics, test)
    prepared_test = pretrained.prepare_corpus(matches)
    plotted_slices = _find_multi_topic_conversations(test)[:PLOTTED_CONVERSATION_COUNT]
    names = [*(topic.name for topic in topics), None]  # NO_TOPIC indexes the last

    def score_stage(topic_indices: np.ndarray | Tensor) -> StageResult:
        labels = [names[index] for index in topic_indices.tolist()]
        plotted_labels = [labels[turns] for turns in plotted_slices]
        return StageResult(scores=score_labels(labels, test, topics), plotted_labels=plotted_labels)

    def refine_copy(config: RefinementConfig) -> RefinementResult:
        trainer = deepcopy(pretrained)
        labels_by_round = [policy_labels]
        cpu_seconds = pretraining_seconds
        round_start_time = time.process_time()
        for _ in trainer.refine(config):
            cpu_seconds += time.process_time() - round_start_time
            labels_by_round.append(trainer.predict_policy_labels(prepared_test))
            round_start_time = time.process_time()
        return RefinementResult(
            selected=score_stage(trainer.predict_policy_labels(prepared_test)),
            selected_round=find_best_round(trainer.rounds),
            rounds=trainer.rounds,
            accuracies=[score_stage(labels).scores.accuracy for labels in labels_by_round],
            cpu_seconds=cpu_seconds,
        )

    noisy_labels = assign_noisy_labels(matches, pretrained.embeddings)
    hlstm_labels = pretrained.predict_hlstm_labels(prepared_test)
    policy_labels = pretrained.predict_policy_labels(prepared_test)
    return PaperResult(
        stages={
            "Keyword rule": score_stage(apply_keyword_rule(matches)),
            "Keyword matching": score_stage(assign_keyword_labels(matches)),
            "NL": score_stage(noisy_labels),
            "NL+HLSTM": score_stage(hlstm_labels),
            "Pre-trained policy": score_stage(policy_labels),
        },
        refinements={name: refine_copy(config) for name, config in configs.items()},
        hlstm_agreement=float(np.mean(hlstm_labels.numpy() == noisy_labels)),
        policy_agreement=float((policy_labels == hlstm_labels).float().mean()),
        plotted_gold=[[turn.topic for turn in test.turns[turns]] for turns in plotted_slices],
    )


def run_unsupervised_baselines(
    directory: Path, keywords: KeywordList, conversation_count: int | None
) -> dict[str, TopicScores]:
    """Return the scores of each unsupervised baseline."""
    train = read_training_sample(directory, conversation_count)
    dev = read_labelled_split(directory, "dev")
    test = read_labelled_split(directory, "test")
    topics = select_matched_topics(keywords, train)
    train = subsample_corpus(match_keywords(topics, train), seed=0, max_turns=MAX_TURNS).corpus
    latent_models = baselines.LatentTopicModels(train, len(topics))

    def score_segments(segments: np.ndarray) -> TopicScores:
        gold = [[turn.topic for turn in turns] for turns in test.conversations]
        predicted = [segments[start:stop].tolist() for start, stop in pairwise(test.offsets)]
        return TopicScores(segmentation=compute_segmentation_scores(gold, predicted))

    def score_clusters(dev_clusters: np.ndarray, test_clusters: np.ndarray) -> TopicScores:
        return score_labels(baselines.label_clusters(dev_clusters, dev, test_clusters), test, topics)

    def run_topic_tiling(corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
        counts = latent_models.count_topics(corpus)
        segments = baselines.segment_by_similarity(counts, corpus)
        return segments, baselines.find_dominant_topics(counts, segments, corpus)

    _, dev_clusters = run_topic_tiling(dev)
    test_segments, test_clusters = run_topic_tiling(test)
    topic_tiling = score_clusters(dev_clusters, test_clusters)
    topic_tiling.segmentation = score_segments(test_segments).segmentation
    turn_vectors = load_default_embeddings(train.texts).embed_texts(test.texts)
    return {
        "TextTiling": score_segments(baselines.segment_with_text_tiling(test)),
        "TextTiling+Embedding": score_segments(baselines.segment_by_similarity(turn_vectors, test)),
        "TopicTiling": topic_tiling,
        "STM": score_segments(latent_models.segment_with_stm(test)),
        "Twitter-LDA": score_clusters(*map(latent_models.cluster_with_twitter_lda, (dev, test))),
    }


def _find_multi_topic_conversations(corpus: Corpus) -> list[slice]:
    """Return the turn range of each conversation that has several gold topics."""
    slices = [slice(start, stop) for start, stop in pairwise(corpus.offsets.tolist())]
    return [turns for turns in slices if len({turn.topic for turn in corpus.turns[turns] if turn.topic}) > 1]


def _resize_keyword_lists(topics: list[Topic], train: Corpus, keyword_count: int) -> list[Topic]:
    """Keep the most frequent keywords, as the paper does. Extend a short list with suggested keywords."""
    matches = match_keywords(topics, train)
    needs_suggestions = keyword_count > min(len(topic.keywords) for topic in topics)
    review = ListReview(matches, embeddings=None) if needs_suggestions else None
    resized = []
    for topic_index, (topic, occurrences) in enumerate(zip(topics, matches.turn_indices, strict=True)):
        order = np.argsort([-len(turn_indices) for turn_indices in occurrences], kind="stable")
        keywords = [topic.keywords[index] for index in order.tolist()]
        if review:
            keywords += review.suggest_keywords(topic_index)
        resized.append(Topic(topic.name, keywords[:keyword_count]))
    return resized
