"""Spherical k-means and the linear algebra around it."""

import numpy as np
from scipy import sparse

RESTART_COUNT = 5
ITERATION_COUNT = 20


def normalize_rows(matrix: np.ndarray) -> np.ndarray:
    """Scale each row to unit L2 norm. Zero rows stay zero."""
    return np.asarray(matrix / np.linalg.norm(matrix, axis=-1, keepdims=True).clip(min=1e-9))


def compute_centroids(vectors: np.ndarray, clusters: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return the unit mean of each cluster's `vectors`, or zeros for an empty cluster."""
    entries = (np.ones(len(clusters), np.float32), (clusters, np.arange(len(clusters))))
    return normalize_rows(sparse.csr_array(entries, (cluster_count, len(clusters))) @ vectors)


def cluster_vectors(vectors: np.ndarray, cluster_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a cluster index below `cluster_count` for each of the unit `vectors`. A cluster can be empty."""
    results = []
    for _ in range(RESTART_COUNT):
        centroids = _choose_initial_centroids(vectors, cluster_count, rng)
        for _ in range(ITERATION_COUNT):
            similarities = vectors @ centroids.T
            centroids = compute_centroids(vectors, similarities.argmax(1), cluster_count)
        results.append((similarities.max(1).sum(), similarities.argmax(1)))
    return np.asarray(max(results, key=lambda result: result[0])[1])


def _choose_initial_centroids(vectors: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample `count` vectors as k-means++ does."""
    distances = np.ones(len(vectors))
    indices = []
    for _ in range(count):
        weights = distances**2 + 1e-12
        indices.append(rng.choice(len(vectors), p=weights / weights.sum()))
        distances = np.minimum(distances, 1 - vectors @ vectors[indices[-1]])
    return vectors[indices]
