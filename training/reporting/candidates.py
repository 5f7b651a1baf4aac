"""The groups of conversations that could be a subject. None of them depends on the conversations' times."""

import numpy as np
from scipy import linalg, sparse

from training.data.clustering import cluster_vectors, normalize_rows
from training.data.corpus import Corpus
from training.data.openings import MAX_SCANNED_CHARACTERS
from training.data.privacy import remove_private_text
from training.data.request_index import MAX_CONTEXT_TURNS, RequestIndex
from training.data.static_embeddings import StaticEmbeddings

CONVERSATION_WEIGHT = 1.4  # of the whole conversation's embedding, beside the request's vector
DIMENSIONS = 64
WHITENING_EXPONENT = 0.25  # 0.5 is full whitening; without any, the largest subjects dominate every distance
NEIGHBORHOOD_SIZES = (8, 11, 16, 22, 32, 45, 64, 90, 128, 180)
SMOOTHING_NEIGHBOR_COUNT = 12
MAX_CENTERS = 8000  # keeps the time linear in the number of conversations
CLUSTER_COUNTS = (8, 24, 72)

_TIE_BREAKING_NOISE = 1e-4
_SIMILARITIES_PER_BLOCK = 1 << 22


def build_candidate_groups(
    corpus: Corpus, index: RequestIndex, embeddings: StaticEmbeddings | None, rng: np.random.Generator
) -> sparse.csr_array:
    """Return a binary [groups, conversations] matrix.

    Neighborhoods fit small subjects, clusters fit large ones, and terms fit a word that cuts across subjects.
    """
    vectors = _embed_conversations(corpus, index, embeddings)
    # Identical conversations would otherwise be ranked by their position in the input, which follows time.
    vectors += rng.normal(0, _TIE_BREAKING_NOISE, vectors.shape).astype(np.float32)
    groups = [index.request_terms.T.tocsr(), *_build_neighborhoods(vectors, rng)]
    for cluster_count in CLUSTER_COUNTS:
        entries = (cluster_vectors(vectors, cluster_count, rng), np.arange(len(vectors)))
        groups.append(sparse.csr_array((np.ones(len(vectors), np.float32), entries), (cluster_count, len(vectors))))
    return sparse.vstack(groups, format="csr")


def _embed_conversations(corpus: Corpus, index: RequestIndex, embeddings: StaticEmbeddings | None) -> np.ndarray:
    vectors = index.vectors
    if embeddings:
        # The index only has words that are frequent in requests, and a new subject has few of those.
        texts = [
            " ".join(turn.text[:MAX_SCANNED_CHARACTERS] for turn in turns[:MAX_CONTEXT_TURNS])
            for turns in corpus.conversations
        ]
        text_vectors = embeddings.embed_texts(list(map(_join_distinct_words, texts)))
        centered = normalize_rows(text_vectors - text_vectors.mean(0))
        vectors = normalize_rows(np.hstack([vectors, CONVERSATION_WEIGHT * centered]))
    eigenvalues, eigenvectors = linalg.eigh(vectors.T @ vectors)
    scales = eigenvalues[-DIMENSIONS:].clip(1e-3) ** -WHITENING_EXPONENT
    return normalize_rows(vectors @ eigenvectors[:, -DIMENSIONS:] * scales).astype(np.float32)


def _join_distinct_words(text: str) -> str:
    words = (remove_private_text(piece).strip(".,!?") for piece in dict.fromkeys(text.casefold().split()))
    return " ".join(dict.fromkeys(words))


def _build_neighborhoods(vectors: np.ndarray, rng: np.random.Generator) -> list[sparse.csr_array]:
    """Return one matrix for each of `NEIGHBORHOOD_SIZES`, with a row for each sampled center."""
    centers = vectors[rng.permutation(len(vectors))[:MAX_CENTERS]]
    centers = normalize_rows(vectors[_find_neighbors(centers, vectors, SMOOTHING_NEIGHBOR_COUNT)].sum(1))
    neighbors = _find_neighbors(centers, vectors, max(NEIGHBORHOOD_SIZES))
    matrices = []
    for size in NEIGHBORHOOD_SIZES:
        if size <= len(vectors):
            columns = neighbors[:, :size].ravel()
            entries = (np.ones(len(columns), np.float32), columns, np.arange(len(centers) + 1) * size)
            matrices.append(sparse.csr_array(entries, (len(centers), len(vectors))))
    return matrices


def _find_neighbors(centers: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of up to `count` vectors for each center, nearest first."""
    count = min(count, len(vectors))
    block_size = max(1, _SIMILARITIES_PER_BLOCK // len(vectors))
    blocks = []
    for start in range(0, len(centers), block_size):
        distances = -centers[start : start + block_size] @ vectors.T
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        blocks.append(np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(1), 1))
    return np.concatenate(blocks)
