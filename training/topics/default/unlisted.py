"""Discovery of subjects that the list lacks: segments that, like their nearest neighbors, lack their topic's keywords.

A listed topic in other words has neighbors with keywords. Comparing segments instead of turns keeps the stages of a
call from becoming candidates.
"""

import numpy as np

from training.data.clustering import cluster_vectors, normalize_rows
from training.topics.default.features import Features, build_group_matrix

MAX_NEIGHBORS = 20
SEGMENTS_PER_NEIGHBOR = 5  # of an average topic's segments, so that the neighbors in a small corpus share a topic
MAX_CANDIDATE_NEIGHBORS = 4000
QUERY_BATCH_SIZE = 2000
OWN_WEIGHT = 0.3  # of a segment's own evidence, where its neighbors' mean has 1
SEED_SCORE_SHARE = 0.3  # of the support; keywords have the rest
KEYWORD_ONLY_FACTOR = 3.0  # raises the support without embeddings, because a listed topic in other words then has none
MAX_UNLISTED_SUPPORT = 0.35
DEFICIT_DEVIATIONS = 1.15  # the Poisson standard deviations by which a segment must lack keywords
# A complete list leaves about half of this share of turns below this support. With more, most of them are unlisted.
INCOMPLETE_LIST_SHARE = 0.18
INCOMPLETE_LIST_SUPPORT = 0.25
MIN_UNLISTED_SHARE = 0.05  # of the turns; less is more often a listed topic that its keywords do not fully cover
MIN_UNLISTED_SEGMENTS = 10
SEGMENTS_PER_SUBJECT = 30
MAX_SUBJECTS = 6


def find_unlisted_subjects(
    features: Features, states: np.ndarray, speaker_weights: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return [turns, subjects], which is 1 where a turn belongs to an unlisted subject.

    Args:
        features: The corpus.
        states: Each turn's most probable HMM state.
        speaker_weights: The weight of each turn's speaker.
        weights: Each turn's weight in the vector and the support of its segment.
        rng: For sampling and clustering.
    """
    segments = np.cumsum((features.positions == 0) | (states != np.roll(states, 1))) - 1
    is_listed = states < features.topic_count
    topic_indices = np.where(is_listed, states, 0)
    has_keyword = np.minimum(features.hits, 1)
    own_keywords = is_listed * has_keyword[np.arange(len(states)), topic_indices]
    keywords_per_segment = speaker_weights @ own_keywords / (segments[-1] + 1)
    if not keywords_per_segment:
        return np.zeros((len(states), 0), np.float32)

    vectors = _embed_segments(features, segments, weights)
    neighbors = _find_neighbors(vectors, features.topic_count, rng)
    keyword_support, seed_support = (
        _compute_support(evidence, topic_indices, segments, weights, neighbors)
        for evidence in (has_keyword, features.seed_scores)
    )
    support = (1 - SEED_SCORE_SHARE) * keyword_support + SEED_SCORE_SHARE * seed_support
    if not features.has_pretrained_vectors:
        support *= KEYWORD_ONLY_FACTOR
    # The fewer keywords a segment normally has, the less their absence says, unless it is widespread.
    max_support = min(MAX_UNLISTED_SUPPORT, 1 - DEFICIT_DEVIATIONS / np.sqrt(keywords_per_segment))
    if np.mean(support < INCOMPLETE_LIST_SUPPORT) >= INCOMPLETE_LIST_SHARE:
        max_support = MAX_UNLISTED_SUPPORT
    is_unlisted = is_listed & (support < max_support)
    unlisted_segments = np.unique(segments[is_unlisted])
    if is_unlisted.mean() < MIN_UNLISTED_SHARE or len(unlisted_segments) < MIN_UNLISTED_SEGMENTS:
        return np.zeros((len(states), 0), np.float32)

    subject_count = int(np.clip(len(unlisted_segments) // SEGMENTS_PER_SUBJECT, 1, MAX_SUBJECTS))
    subjects = np.full(len(vectors), -1)
    subjects[unlisted_segments] = cluster_vectors(vectors[unlisted_segments], subject_count, rng)
    return np.asarray(subjects[segments, None] == np.unique(subjects[unlisted_segments]), np.float32)


def _embed_segments(features: Features, segments: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a centred unit vector for each segment. Words that most conversations use count for little."""
    term_word_count = features.term_index.term_word_count
    word_vectors = features.word_vectors.copy()
    word_vectors[:term_word_count] *= (1 - features.document_frequency[:term_word_count, None]) ** 2
    vectors = normalize_rows(build_group_matrix(segments, weights) @ features.word_counts @ word_vectors)
    return normalize_rows(vectors - vectors.mean(0))


def _find_neighbors(vectors: np.ndarray, topic_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of the nearest neighbors of each of `vectors` in a sample of them, [segments, neighbors]."""
    candidates = rng.permutation(len(vectors))[:MAX_CANDIDATE_NEIGHBORS]
    candidate_vectors = vectors[candidates]
    count = int(np.clip(len(candidates) / topic_count / SEGMENTS_PER_NEIGHBOR, 1, MAX_NEIGHBORS))
    batches = np.split(vectors, range(QUERY_BATCH_SIZE, len(vectors), QUERY_BATCH_SIZE))
    return np.concatenate(
        [candidates[np.argpartition(batch @ candidate_vectors.T, -count, 1)[:, -count:]] for batch in batches]
    )


def _compute_support(
    evidence: np.ndarray, topic_indices: np.ndarray, segments: np.ndarray, weights: np.ndarray, neighbors: np.ndarray
) -> np.ndarray:
    """Return, for each turn, the mean `evidence` for its topic in its segment's neighborhood. The mean is 1."""
    membership = build_group_matrix(segments, weights)
    totals = membership @ evidence
    total_weights = membership.sum(1)
    topics = topic_indices[np.flatnonzero(np.diff(segments, prepend=-1))]
    own_means = totals[np.arange(len(topics)), topics] / total_weights
    neighbor_means = totals[neighbors, topics[:, None]].sum(1) / total_weights[neighbors].sum(1)
    support = (neighbor_means + OWN_WEIGHT * own_means)[segments]
    return np.asarray(support / support.mean())
