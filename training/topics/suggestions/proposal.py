"""Proposal of a topic list from clusters of opening requests."""

import numpy as np
import yaml

from models.errors import TurnstreamError
from training.data.clustering import cluster_vectors, compute_centroids
from training.data.corpus import NO_TOPIC_NAME, Corpus
from training.data.request_index import RequestIndex, build_request_index
from training.data.static_embeddings import StaticEmbeddings
from training.topics.suggestions.selection import select_keywords

MAX_CLUSTERS = 24  # before merging
REQUESTS_PER_CLUSTER = 15  # smaller clusters have no reliable keywords
MIN_MERGE_SIMILARITY = 0.4  # the cosine of two centroids


def propose_topics(corpus: Corpus, max_topics: int, embeddings: StaticEmbeddings | None, seed: int) -> str:
    """Return the text of a topics.yaml with at most `max_topics` contact reasons of `corpus`."""
    index = build_request_index(corpus, embeddings)
    lines = []
    listed_keywords: list[str] = []
    for is_member in cluster_requests(index, max_topics, seed):
        keywords = [keyword for keyword in select_keywords(index, is_member) if keyword not in listed_keywords]
        if keywords:
            listed_keywords += keywords
            name = keywords[0].replace(" ", "_") + ("_topic" if keywords[0] == NO_TOPIC_NAME else "")
            entry = yaml.safe_dump({name: keywords}, default_flow_style=None, allow_unicode=True, width=1000)
            lines.append(f"{entry.strip()}  # {is_member.mean():.0%} of conversations")
    if not lines:
        raise TurnstreamError(
            f"found no distinct topics in the {len(corpus.conversations)} conversations of {corpus.name}; "
            "proposing topics requires at least several dozen"
        )
    return "\n".join(
        ["# Proposed topics, largest first. Rename, merge and delete them, then check with --topics.", *lines]
    )


def cluster_requests(index: RequestIndex, max_clusters: int, seed: int) -> list[np.ndarray]:
    """Return a mask over the conversations for each cluster of similar requests, largest first."""
    vectors = index.vectors[index.has_content]
    cluster_count = min(max_clusters, len(vectors) // REQUESTS_PER_CLUSTER)
    if cluster_count < 2:
        return []
    clusters = cluster_vectors(vectors, cluster_count, np.random.default_rng(seed))
    while True:
        centroids = compute_centroids(vectors, clusters, cluster_count)
        similarities = np.triu(centroids @ centroids.T, 1)
        if similarities.max() < MIN_MERGE_SIMILARITY:
            break
        first, second = np.unravel_index(similarities.argmax(), similarities.shape)
        clusters[clusters == second] = first
    labels = np.full(len(index.vectors), -1)
    labels[index.has_content] = clusters
    return sorted((labels == cluster for cluster in np.unique(clusters)), key=np.sum, reverse=True)
