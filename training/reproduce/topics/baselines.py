"""The unsupervised baselines of Takanobu et al. A segmenter returns one segment index for each turn."""

from itertools import pairwise

import numpy as np
from nltk.tokenize import TextTilingTokenizer
from scipy import sparse
from scipy.signal import peak_prominences
from scipy.special import gammaln, softmax
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from training.data.clustering import normalize_rows
from training.data.corpus import Corpus

TILING_WINDOW = 2
DIRICHLET_CONCENTRATION = 1.0
BOUNDARY_PROBABILITY = 0.15


def segment_with_text_tiling(corpus: Corpus) -> np.ndarray:
    """Run NLTK's TextTiling with one paragraph per utterance. A conversation too short for it is one segment."""
    tokenizer = TextTilingTokenizer(w=12, k=3, stopwords=ENGLISH_STOP_WORDS)
    segments = []
    for turns in corpus.conversations:
        text = "".join(" ".join(turn.text.split()) + ".\n\n" for turn in turns)
        try:
            lengths = [tile.count("\n\n") for tile in tokenizer.tokenize(text)]
        except ValueError, ZeroDivisionError:
            lengths = [len(turns)]
        segments.append(np.searchsorted(np.cumsum(lengths), np.arange(len(turns)), "right"))
    return np.concatenate(segments)


def segment_by_similarity(vectors: np.ndarray, corpus: Corpus) -> np.ndarray:
    """Split at the similarity minima whose depth exceeds the mean depth minus half a standard deviation."""
    boundaries = np.zeros(len(vectors), int)
    for start, stop in pairwise(corpus.offsets):
        distances = []
        for index in range(start + 1, stop):
            left = vectors[max(start, index - TILING_WINDOW) : index].sum(0)
            right = vectors[index : min(stop, index + TILING_WINDOW)].sum(0)
            distances.append(-normalize_rows(left) @ normalize_rows(right))
        peaks = [
            gap for gap in range(1, len(distances) - 1) if distances[gap - 1] < distances[gap] > distances[gap + 1]
        ]
        if peaks:
            depths = peak_prominences(distances, peaks)[0]
            boundaries[start + 1 + np.array(peaks)[depths >= depths.mean() - depths.std() / 2]] = 1
    return boundaries.cumsum()


class LatentTopicModels:
    """The three baselines that use latent topics. Each conversation is one document."""

    def __init__(self, train: Corpus, topic_count: int) -> None:
        self._vectorizer = CountVectorizer(analyzer=_select_content_words, min_df=3)
        word_counts = self._vectorizer.fit_transform(train.iter_tokens())
        self._lda = LatentDirichletAllocation(topic_count, doc_topic_prior=0.1, max_iter=20, random_state=0)
        self._lda.fit(_build_membership_matrix(train) @ word_counts)
        self._lda_word_probabilities = self._lda.components_ / self._lda.components_.sum(1, keepdims=True)
        self._twitter_word_probabilities = self._fit_twitter_lda(word_counts, train)

    def count_topics(self, corpus: Corpus) -> np.ndarray:
        """Return [turns, topics] expected word counts under LDA, which TopicTiling segments."""
        word_counts = self._vectorizer.transform(corpus.iter_tokens())
        membership = _build_membership_matrix(corpus)
        return self._assign_words(word_counts, membership.T @ self._lda.transform(membership @ word_counts))

    def segment_with_stm(self, corpus: Corpus) -> np.ndarray:
        """Segment with the structured topic model, where a segment's mixture is drawn around its conversation's.

        Du et al. use a Pitman-Yor process and Gibbs sampling. This version uses a Dirichlet prior, and alternates
        between optimizing the boundaries and the words' topics.
        """
        word_counts = self._vectorizer.transform(corpus.iter_tokens())
        counts = self.count_topics(corpus)
        for _ in range(3):
            starts = np.concatenate([_find_boundaries(counts[start:stop]) for start, stop in pairwise(corpus.offsets)])
            segments = starts.cumsum() - 1
            counts = self._assign_words(word_counts, np.add.reduceat(counts, np.flatnonzero(starts))[segments] + 0.01)
        return segments

    def cluster_with_twitter_lda(self, corpus: Corpus) -> np.ndarray:
        """Return one latent topic for each turn, whose words come from that topic or from a background."""
        word_counts = self._vectorizer.transform(corpus.iter_tokens())
        return _compute_twitter_posteriors(word_counts, corpus, self._twitter_word_probabilities).argmax(1)

    def _assign_words(self, word_counts: sparse.csr_matrix, mixtures: np.ndarray) -> np.ndarray:
        entries = word_counts.tocoo()
        weights = mixtures[entries.row] * self._lda_word_probabilities.T[entries.col]
        counts = np.zeros_like(mixtures)
        np.add.at(counts, entries.row, entries.data[:, None] * weights / weights.sum(1, keepdims=True))
        return counts

    def _fit_twitter_lda(self, word_counts: sparse.csr_matrix, corpus: Corpus) -> np.ndarray:
        """Return [topics, words] probabilities, background included. This uses EM where Zhao et al. sample."""
        topical = self._lda_word_probabilities / 2
        background = np.asarray(word_counts.sum(0)) / word_counts.sum() / 2
        for _ in range(15):
            counts = (word_counts.T @ _compute_twitter_posteriors(word_counts, corpus, topical + background)).T
            topical_counts = counts * topical / (topical + background)
            topical_fraction = topical_counts.sum() / counts.sum()
            topical = topical_fraction * (topical_counts + 0.01) / (topical_counts + 0.01).sum(1, keepdims=True)
            background = (counts - topical_counts).sum(0, keepdims=True) / counts.sum()
        return np.asarray(topical + background)


def label_clusters(dev_clusters: np.ndarray, dev: Corpus, test_clusters: np.ndarray) -> list[str | None]:
    """Give each cluster its most frequent gold label in the dev set. The paper maps clusters manually."""
    gold = np.array([str(turn.topic) for turn in dev.turns])
    labels_by_cluster = {}
    for cluster in np.unique(dev_clusters):
        labels, counts = np.unique(gold[dev_clusters == cluster], return_counts=True)
        labels_by_cluster[cluster] = str(labels[counts.argmax()])
    return [labels_by_cluster.get(cluster) for cluster in test_clusters]


def find_dominant_topics(counts: np.ndarray, segments: np.ndarray, corpus: Corpus) -> np.ndarray:
    """Return, for each turn, the latent topic with the highest count in its segment."""
    starts = np.union1d(corpus.offsets[:-1], np.flatnonzero(np.diff(segments)) + 1)
    return np.repeat(np.add.reduceat(counts, starts).argmax(1), np.diff([*starts, len(segments)]))


def _select_content_words(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token.isalpha() and token not in ENGLISH_STOP_WORDS]


def _build_membership_matrix(corpus: Corpus) -> sparse.csr_array:
    """Return [conversations, turns], with 1 where the turn belongs to the conversation."""
    return sparse.csr_array((np.ones(len(corpus.turns)), np.arange(len(corpus.turns)), corpus.offsets))


def _compute_twitter_posteriors(
    word_counts: sparse.csr_matrix, corpus: Corpus, word_probabilities: np.ndarray
) -> np.ndarray:
    log_likelihoods = word_counts @ np.log(word_probabilities).T
    membership = _build_membership_matrix(corpus)
    posteriors = softmax(log_likelihoods, 1)
    for _ in range(4):
        other_turn_counts = (membership.T @ (membership @ posteriors) - posteriors).clip(0)
        posteriors = softmax(log_likelihoods + np.log(other_turn_counts + 0.1), 1)
    return np.asarray(posteriors)


def _find_boundaries(counts: np.ndarray) -> np.ndarray:
    """Return 1 at each segment start, by dynamic programming over the Dirichlet-multinomial likelihood."""
    prior = DIRICHLET_CONCENTRATION * (counts.sum(0) + 0.1) / (counts.sum(0) + 0.1).sum()
    segment_cost = gammaln(DIRICHLET_CONCENTRATION) + np.log(BOUNDARY_PROBABILITY / (1 - BOUNDARY_PROBABILITY))
    cumulative_counts = np.vstack([np.zeros(counts.shape[1]), counts.cumsum(0)])
    best_scores = [0.0]
    best_starts = [0]
    for stop in range(1, len(cumulative_counts)):
        segment_counts = cumulative_counts[stop] - cumulative_counts[:stop]
        numerator = (gammaln(segment_counts + prior) - gammaln(prior)).sum(1)
        scores = best_scores + numerator - gammaln(segment_counts.sum(1) + DIRICHLET_CONCENTRATION) + segment_cost
        best_scores.append(scores.max())
        best_starts.append(int(scores.argmax()))
    boundaries = np.zeros(len(counts), int)
    index = len(counts)
    while index:
        index = best_starts[index]
        boundaries[index] = 1
    return boundaries
