"""Emerging subjects: groups of requests whose share has risen. Detection uses neither the model nor its topic list."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import yaml

from models.features.tokenization import detokenize
from training.data.corpus import NO_TOPIC_NAME, Corpus
from training.data.request_index import build_request_index
from training.data.static_embeddings import StaticEmbeddings
from training.reporting.candidates import build_candidate_groups
from training.reporting.scan import GroupScanner
from training.topics.suggestions.selection import select_keywords

MAX_SUBJECTS = 10
MAX_TERMS = 6
MIN_TERM_COUNT = 3  # of the subject's conversations
MIN_TERM_LIFT = 2  # the ratio of a term's rate in the subject to its rate in all conversations


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A group of similar conversations whose share has risen significantly."""

    members: list[int]  # conversation indices in both windows, most typical first
    p_value: float
    terms: list[str]
    keywords: list[str]  # precise enough for a topic list


class SubjectDetector:
    """Finds the emerging subjects of `corpus`, for any current window of `current_count` of its conversations."""

    def __init__(self, corpus: Corpus, current_count: int, embeddings: StaticEmbeddings | None, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self._index = build_request_index(corpus, embeddings)
        self._scanner = GroupScanner(build_candidate_groups(corpus, self._index, embeddings, rng), current_count, rng)

    def find_subjects(self, is_current: np.ndarray) -> list[Subject]:
        """Return the subjects that have risen in the conversations masked by `is_current`, strongest first."""
        subjects = []
        for group in self._scanner.find_rising_groups(is_current)[:MAX_SUBJECTS]:
            is_member = np.zeros(len(is_current), bool)
            is_member[group.members] = True
            vectors = self._index.vectors[group.members]
            typicality = vectors @ vectors[is_current[group.members]].sum(0)
            terms = self._select_terms(is_member & is_current)
            subjects.append(
                Subject(
                    members=group.members[np.argsort(-typicality, kind="stable")].tolist(),
                    p_value=group.p_value,
                    terms=terms,
                    keywords=select_keywords(self._index, is_member) or terms,
                )
            )
        return subjects

    def _select_terms(self, is_member: np.ndarray) -> list[str]:
        """Return terms that are frequent in the masked requests and rare elsewhere, without repeating a word."""
        request_terms = self._index.request_terms
        counts = request_terms.T @ is_member.astype(np.float32)
        lift = counts / (request_terms.sum(0) * is_member.mean())
        scores = np.where((counts >= MIN_TERM_COUNT) & (lift >= MIN_TERM_LIFT), counts * np.log(lift.clip(1)), 0)
        terms: list[str] = []
        used_words: set[str] = set()
        # Of terms with equal scores, the longest comes first.
        for column in sorted(np.flatnonzero(scores), key=lambda each: (-scores[each], -len(self._index.terms[each]))):
            term = self._index.terms[column]
            if used_words.isdisjoint(term):
                used_words.update(term)
                terms.append(detokenize(term))
        return terms[:MAX_TERMS]


def choose_topic_name(subject: Subject, existing_names: Collection[str]) -> str:
    """Return a name for `subject` that differs from `existing_names`, ignoring case."""
    reserved = {name.casefold() for name in (*existing_names, NO_TOPIC_NAME)}
    stem = (subject.terms or subject.keywords or ["new subject"])[0].replace(" ", "_")
    name = stem
    suffix = 1
    while name.casefold() in reserved:
        suffix += 1
        name = f"{stem}_{suffix}"
    return name


def format_topic_entry(name: str, keywords: list[str]) -> str | None:
    """Return a line for topics.yaml, or None without `keywords`."""
    if not keywords:
        return None
    return yaml.safe_dump({name: keywords}, default_flow_style=None, allow_unicode=True, width=1000)
