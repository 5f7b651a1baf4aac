"""Section 3.1 of Takanobu et al.: labels from keywords, and from the nearest topic vector where no keyword occurs."""

import numpy as np

from models.features.tokenization import tokenize
from training.data.keywords import KeywordMatches, SpecialLabel
from training.topics.paper.embeddings import WordEmbeddings


def assign_keyword_labels(matches: KeywordMatches) -> np.ndarray:
    """Return each turn's topic index by keyword matching (eq. 1), or NO_TOPIC for a turn with no keyword."""
    return np.where(matches.counts.any(1), matches.counts.argmax(1), SpecialLabel.NO_TOPIC)


def assign_noisy_labels(matches: KeywordMatches, embeddings: WordEmbeddings) -> np.ndarray:
    """Return each turn's keyword label, or else the topic whose mean keyword vector has the largest inner product."""
    topic_vectors = embeddings.embed_token_lists(tokenize(" ".join(topic.keywords)) for topic in matches.topics)
    turn_vectors = embeddings.embed_token_lists(matches.corpus.iter_tokens())
    nearest_topics = (turn_vectors @ topic_vectors.T).argmax(1)
    keyword_labels = assign_keyword_labels(matches)
    return np.where(keyword_labels == SpecialLabel.NO_TOPIC, nearest_topics, keyword_labels)


def count_deciding_keywords(matches: KeywordMatches) -> np.ndarray:
    """Return the keyword counts [turns, topics], with 0 for every topic but a turn's best, and for that on a tie."""
    is_best = matches.counts == matches.counts.max(1, keepdims=True)
    return np.where(is_best & (is_best.sum(1, keepdims=True) == 1), matches.counts, 0)
