"""Word vectors for the noisy labels and the HLSTM: pretrained ones, or else a substitute from the transcripts."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from training.data.clustering import normalize_rows
from training.data.corpus import Corpus
from training.data.static_embeddings import StaticEmbeddings

EMBEDDING_SIZE = 100
SUBSPACE_SIZE = 2 * EMBEDDING_SIZE
SUBSPACE_ITERATION_COUNT = 4


class WordEmbeddings:
    """A vector of EMBEDDING_SIZE for each of `words`. The mean norm is 1, and the inputs alone determine the values."""

    def __init__(self, words: Sequence[str], corpus: Corpus, pretrained: StaticEmbeddings | None) -> None:
        self._word_indices = {word: index for index, word in enumerate(words)}
        if pretrained:
            vectors = _reduce_dimensions(pretrained.embed_words(words))
        else:
            vectors = _factorize_cooccurrences(self._count_words(corpus.iter_tokens()).sign())
        vectors = np.pad(vectors, ((0, 0), (0, EMBEDDING_SIZE - vectors.shape[1])))
        mean_norm = np.linalg.norm(vectors, axis=1).sum() / max(1, len(words))
        self.vectors = (vectors / (mean_norm or 1)).astype(np.float32)

    def embed_token_lists(self, token_lists: Iterable[list[str]]) -> np.ndarray:
        """Return the mean vector of each list's known tokens, or zeros if it has none, as [lists, EMBEDDING_SIZE]."""
        counts = self._count_words(token_lists)
        return np.asarray(counts @ self.vectors / counts.sum(1).clip(min=1)[:, None])

    def _count_words(self, token_lists: Iterable[list[str]]) -> sparse.csr_array:
        """Return the occurrence counts of the known words, as [lists, words]."""
        columns: list[int] = []
        row_offsets = [0]
        for tokens in token_lists:
            columns += [self._word_indices[token] for token in tokens if token in self._word_indices]
            row_offsets.append(len(columns))
        shape = (len(row_offsets) - 1, len(self._word_indices))
        counts = sparse.csr_array((np.ones(len(columns), np.float32), columns, row_offsets), shape)
        counts.sum_duplicates()
        return counts


def _reduce_dimensions(vectors: np.ndarray) -> np.ndarray:
    """Project `vectors` on at most EMBEDDING_SIZE singular vectors. Without centring, a norm stays a word's weight."""
    _, directions = np.linalg.eigh(vectors.T @ vectors)
    return np.asarray(vectors @ directions[:, -EMBEDDING_SIZE:])


def _factorize_cooccurrences(occurrences: sparse.csr_array) -> np.ndarray:
    """Return unit vectors from a truncated SVD of the positive pointwise mutual information (PPMI) within turns.

    This is subspace iteration from a fixed start. `svds` restarts at random if the rank is low, whatever its seed.
    """
    cooccurrences = sparse.coo_array(occurrences.T @ occurrences)
    totals = cooccurrences.sum(0)
    pmi = np.log(cooccurrences.data * totals.sum() / (totals[cooccurrences.row] * totals[cooccurrences.col]))
    ppmi = sparse.csr_array((pmi.clip(0), (cooccurrences.row, cooccurrences.col)), cooccurrences.shape)
    basis = np.random.default_rng(0).standard_normal((len(totals), SUBSPACE_SIZE), np.float32)
    for _ in range(SUBSPACE_ITERATION_COUNT):
        basis, _ = np.linalg.qr(ppmi @ basis)
    left_vectors, singular_values, _ = np.linalg.svd(ppmi @ basis, full_matrices=False)
    vectors = normalize_rows((left_vectors * np.sqrt(singular_values))[:, :EMBEDDING_SIZE])
    return np.where(totals[:, None] > 0, vectors, 0)
