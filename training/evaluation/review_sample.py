"""The output of `evaluate --sample`: a CSV of predicted topics for manual correction."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from models.io.escaping import UTF8_BOM, encode_csv_rows
from training.data.clustering import cluster_vectors, compute_centroids
from training.data.corpus import NO_TOPIC_NAME
from training.data.request_index import build_request_index
from training.evaluation.summary import ModelEvaluation

type SampleMethod = Literal["informative", "random"]

MAX_TURNS_PER_CONVERSATION = 60  # labels are causal, so a prefix can be reviewed without the rest
CANDIDATE_FRACTION = 0.5  # of the conversations, those with the most doubtful labels
MAX_CANDIDATES = 5000
MAX_CLUSTERS = 200  # a larger sample takes several conversations from each
RULE_DISAGREEMENT_WEIGHT = 0.5


def select_conversations(
    evaluation: ModelEvaluation, count: int, method: SampleMethod, rng: np.random.Generator
) -> list[int]:
    """Return the indices of `count` conversations, or of all if there are fewer.

    An informative sample clusters the conversations with the most doubtful labels by their requests, and takes the
    most typical of each cluster, so that each correction applies to many other conversations.
    """
    order = rng.permutation(len(evaluation.corpus.conversations))
    if method == "random" or count >= len(order):
        return list(order[:count].tolist())
    order = order[np.argsort(-_estimate_doubt(evaluation)[order], kind="stable")]
    candidates = rng.permutation(order[: max(count, int(CANDIDATE_FRACTION * len(order)))])[
        : max(count, MAX_CANDIDATES)
    ]
    vectors = build_request_index(evaluation.corpus.select_conversations(candidates), None).vectors
    cluster_count = min(count, MAX_CLUSTERS)
    clusters = cluster_vectors(vectors, cluster_count, rng)
    typicality = (vectors * compute_centroids(vectors, clusters, cluster_count)[clusters]).sum(1)
    ranks = np.empty(len(candidates))  # 0 for the most typical of a cluster; larger clusters are repeated sooner
    for cluster in np.unique(clusters):
        members = np.flatnonzero(clusters == cluster)
        ranks[members[np.argsort(-typicality[members], kind="stable")]] = np.arange(len(members)) / len(members)
    return list(candidates[np.argsort(ranks, kind="stable")[:count]].tolist())


def _estimate_doubt(evaluation: ModelEvaluation) -> np.ndarray:
    """Score each conversation by its low confidence, and by its labels that the keyword rule does not support."""
    confidences = np.array([event["topic_confidence"] or 0 for event in evaluation.label_events])
    pairs = zip(evaluation.predictions["topics"], evaluation.rule_predictions, strict=True)
    is_unsupported = np.array([rule_label is None or label != rule_label for label, rule_label in pairs])
    offsets = evaluation.corpus.offsets
    uncertainty = 1 - confidences + RULE_DISAGREEMENT_WEIGHT * is_unsupported
    return np.asarray(np.add.reduceat(uncertainty, offsets[:-1]) / np.diff(offsets))


def encode_review_sample(evaluation: ModelEvaluation, conversation_indices: Sequence[int]) -> bytes:
    """Return a CSV of the conversations at `conversation_indices`, with their predicted topics.

    Conversations get new IDs, because spreadsheets rewrite IDs that look like numbers or dates.
    """
    corpus = evaluation.corpus
    rows: list[list[object]] = [["conversation_id", "speaker", "text", "topic"]]
    for sample_id, conversation_index in enumerate(conversation_indices, 1):
        start = corpus.offsets[conversation_index]
        turns = corpus.conversations[conversation_index][:MAX_TURNS_PER_CONVERSATION]
        for turn, event in zip(turns, evaluation.label_events[start : start + len(turns)], strict=True):
            rows.append([f"sample-{sample_id}", turn.speaker or "", turn.text, event["topic"] or NO_TOPIC_NAME])
    return UTF8_BOM + b"".join(encode_csv_rows(rows))
