"""The terms and the vector of each conversation's opening request."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import linalg, sparse

from training.data.clustering import normalize_rows
from training.data.content_words import select_content_words
from training.data.corpus import Corpus
from training.data.openings import MAX_SCANNED_CHARACTERS, find_request_turns
from training.data.privacy import compute_min_conversations, remove_private_text
from training.data.segmentation import WordSegmenter
from training.data.static_embeddings import StaticEmbeddings

type Term = tuple[str, ...]

MAX_WORDS = 3000
MAX_TERM_WORDS = 3
MAX_SEGMENTER_REQUESTS = 10_000
MAX_CONTEXT_TURNS = 40
LATENT_DIMENSIONS = 64
CANONICAL_DIMENSIONS = 32
REQUEST_WEIGHT = 0.7  # of the request's own vector, beside its canonical projection


@dataclass(frozen=True, kw_only=True)
class RequestIndex:
    """One row for each conversation of a corpus."""

    turn_indices: list[list[int]]  # of each request
    terms: list[Term]  # words and phrases that start and end with a content word
    request_terms: sparse.csr_array  # [conversations, terms], 1 if the request has the term
    conversation_terms: sparse.csr_array  # the same for the request and the turns around it
    vectors: np.ndarray  # [conversations, dimensions], unit vectors, or zeros without a content word

    @property
    def has_content(self) -> np.ndarray:
        """Whether each request has a content word."""
        return np.asarray(self.vectors.any(1))


def build_request_index(corpus: Corpus, embeddings: StaticEmbeddings | None) -> RequestIndex:
    """Index the requests of `corpus`. Without `embeddings`, vectors come from word co-occurrence alone."""
    turn_indices = find_request_turns(corpus)
    request_texts = [[_clean_text(corpus.texts[index]) for index in indices] for indices in turn_indices]
    context_texts = [
        [_clean_text(turn.text) for index, turn in enumerate(turns[:MAX_CONTEXT_TURNS], start) if index not in indices]
        for turns, start, indices in zip(corpus.conversations, corpus.offsets[:-1], turn_indices, strict=True)
    ]
    requests = ["\n".join(texts) for texts in request_texts]
    split_text = WordSegmenter(sorted(requests)[:: 1 + len(requests) // MAX_SEGMENTER_REQUESTS]).split_words
    words = select_content_words(corpus.find_common_words(MAX_WORDS, split_text), requests, split_text, embeddings)
    extractor = _TermExtractor(words, split_text)
    request_sets = list(map(extractor.extract_terms, request_texts))
    terms = sorted(set().union(*request_sets))
    request_terms = _build_matrix(request_sets, terms)
    frequent_columns = np.flatnonzero(request_terms.sum(0) >= compute_min_conversations(len(request_sets)))
    terms = [terms[column] for column in frequent_columns]
    request_terms = request_terms[:, frequent_columns]
    context_terms = _build_matrix(map(extractor.extract_terms, context_texts), terms)
    word_columns = [column for column, term in enumerate(terms) if len(term) == 1]
    word_vectors = embeddings.embed_words([terms[column][0] for column in word_columns]) if embeddings else None
    return RequestIndex(
        turn_indices=turn_indices,
        terms=terms,
        request_terms=request_terms,
        conversation_terms=request_terms.maximum(context_terms),
        vectors=_embed_requests(request_terms[:, word_columns], context_terms[:, word_columns], word_vectors),
    )


def _clean_text(text: str) -> str:
    return remove_private_text(text[:MAX_SCANNED_CHARACTERS], " _ ")  # no phrase spans the placeholder


class _TermExtractor:
    def __init__(self, content_words: list[str], split_text: Callable[[str], list[str]]) -> None:
        self._content_words = set(content_words)
        self._split_piece = lru_cache(1 << 16)(split_text)

    def extract_terms(self, texts: list[str]) -> set[Term]:
        terms = set()
        for text in texts:
            words = tuple(word for piece in text.split() for word in self._split_piece(piece))
            positions = [position for position, word in enumerate(words) if word in self._content_words]
            for rank, first in enumerate(positions):
                for last in positions[rank : rank + MAX_TERM_WORDS]:
                    if last - first < MAX_TERM_WORDS and "".join(words[first : last + 1]).isalpha():
                        terms.add(words[first : last + 1])
        return terms


def _build_matrix(term_sets: Iterable[set[Term]], terms: Sequence[Term]) -> sparse.csr_array:
    columns_by_term = {term: column for column, term in enumerate(terms)}
    rows = [sorted(columns_by_term[term] for term in term_set if term in columns_by_term) for term_set in term_sets]
    columns = np.array([column for row in rows for column in row], np.int64)
    entries = (np.ones(len(columns), np.float32), columns, np.cumsum([0, *map(len, rows)]))
    return sparse.csr_array(entries, (len(rows), len(terms)))


def _embed_requests(
    requests: sparse.csr_array, contexts: sparse.csr_array, word_vectors: np.ndarray | None
) -> np.ndarray:
    """Embed each request, emphasizing the directions that predict the rest of its conversation.

    Those directions come from canonical correlation analysis. A contact reason determines what is said next, and
    phrasing does not.
    """
    if not requests.nnz:
        return np.zeros((requests.shape[0], 1), np.float32)
    conversations = requests.maximum(contexts)
    inverse_frequency = np.log((1 + requests.shape[0]) / conversations.sum(0))
    vectors = _compute_latent_vectors(conversations * inverse_frequency)
    if word_vectors is not None:
        vectors = np.hstack([vectors, word_vectors / np.linalg.norm(word_vectors, axis=1).mean().clip(1e-9)])
    vectors *= np.sqrt(inverse_frequency)[:, None]
    request_vectors = _center_rows(requests @ vectors)
    whitened_requests = _whiten_columns(request_vectors)
    whitened_contexts = _whiten_columns(_center_rows(contexts @ vectors))
    left, correlations, right = linalg.svd(whitened_requests.T @ whitened_contexts / len(request_vectors))
    scales = correlations[:CANONICAL_DIMENSIONS] ** 2
    canonical = whitened_requests @ left[:, : len(scales)] + whitened_contexts @ right[: len(scales)].T
    combined = np.hstack([normalize_rows(canonical * scales), REQUEST_WEIGHT * request_vectors])
    return (normalize_rows(combined) * (requests.sum(1) > 0)[:, None]).astype(np.float32)


def _compute_latent_vectors(matrix: sparse.sparray) -> np.ndarray:
    """Return a unit vector for each column of `matrix`, by latent semantic analysis."""
    gram = (matrix.T @ matrix).toarray()
    eigenvalues, eigenvectors = linalg.eigh(
        gram, subset_by_index=[max(0, len(gram) - LATENT_DIMENSIONS), len(gram) - 1]
    )
    return normalize_rows(eigenvectors * eigenvalues.clip(0) ** 0.25)


def _center_rows(vectors: np.ndarray) -> np.ndarray:
    vectors = normalize_rows(vectors)
    return normalize_rows(vectors - vectors.mean(0)) * vectors.any(1, keepdims=True)


def _whiten_columns(vectors: np.ndarray) -> np.ndarray:
    """Decorrelate the columns, with the mean eigenvalue as a ridge."""
    eigenvalues, eigenvectors = linalg.eigh(vectors.T @ vectors / len(vectors))
    return np.asarray(vectors @ eigenvectors / np.sqrt(eigenvalues.clip(0) + eigenvalues.mean() + 1e-9))
