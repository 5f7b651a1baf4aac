"""Selection of the keywords that identify a group of requests."""

from collections.abc import Sequence

import numpy as np

from models.features.tokenization import detokenize
from models.features.words import fold_accents, split_words
from training.data.inflection import list_inflections
from training.data.language import Language
from training.data.request_index import RequestIndex

MAX_KEYWORDS = 8
MAX_CANDIDATES = 100
MIN_REQUEST_COUNT = 3
MIN_LIFT = 0.4  # 0 is the precision of chance, and 1 is perfect precision
CONTEXT_WEIGHT = 0.35  # of a term's precision in whole conversations, which is low if it names a common stage
COVERED_DISCOUNT = 0.4  # applied to a request's weight for each selected keyword that it contains


def select_keywords(
    index: RequestIndex,
    is_member: np.ndarray,
    existing_keywords: Sequence[str] = (),
    coverage: np.ndarray | None = None,
) -> list[str]:
    """Greedily select precise terms that cover the requests in the mask `is_member`.

    `coverage` masks the requests that `existing_keywords` already match. No term overlaps one of those keywords.
    """
    membership = is_member.astype(np.float32)
    member_counts = index.request_terms.T @ membership
    request_precision = member_counts / (index.request_terms.sum(0) + 1)
    context_precision = index.conversation_terms.T @ membership / (index.conversation_terms.sum(0) + 1)
    precision = (1 - CONTEXT_WEIGHT) * request_precision + CONTEXT_WEIGHT * context_precision
    lift = (precision - membership.mean()) / max(1 - membership.mean(), 1e-3)
    weights = np.where((lift > MIN_LIFT) & (member_counts >= MIN_REQUEST_COUNT), lift**2, 0)
    columns = np.argsort(-weights * member_counts, kind="stable")[: min(MAX_CANDIDATES, np.count_nonzero(weights))]
    texts = [detokenize(index.terms[column]) for column in columns]
    # A single character would match inside other words.
    weights = np.where([len(text) > 1 for text in texts], weights[columns], 0)
    occurrences = index.request_terms[:, columns].toarray()
    request_weights = membership if coverage is None else membership * ~coverage
    keywords: list[str] = []
    while len(keywords) < MAX_KEYWORDS and (gains := request_weights @ occurrences * weights).any():
        best = gains.argmax()
        weights[best] = 0
        if not any(_is_overlapping(texts[best], keyword) for keyword in (*existing_keywords, *keywords)):
            keywords.append(texts[best])
            request_weights = request_weights * np.where(occurrences[:, best], COVERED_DISCOUNT, 1)
    return keywords


def _is_overlapping(first: str, second: str) -> bool:
    """Return whether every word of the shorter keyword is a form of a word of the longer one."""
    shorter, longer = sorted([split_words(first), split_words(second)], key=len)
    forms = {form for word in longer for form in list_inflections(word, Language.ENGLISH)}
    return forms.issuperset(map(fold_accents, shorter))
