"""Review of a topic list against transcripts: keyword counts, and a few fixes ranked by their effect."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from training.data.clustering import compute_centroids
from training.data.keywords import KeywordMatches, SpecialLabel, match_keywords
from training.data.request_index import build_request_index
from training.data.static_embeddings import StaticEmbeddings
from training.data.topic_list import Topic
from training.topics.suggestions.proposal import MAX_CLUSTERS, cluster_requests
from training.topics.suggestions.selection import select_keywords

MAX_FIXES = 5
MAX_ADDED_KEYWORDS = 3
MIN_FIX_FRACTION = 0.01  # of the conversations, which a fix must affect
MIN_FIX_CONVERSATIONS = 5
MIN_TOPIC_SIMILARITY = 0.3  # between a request and the centroid of the requests that have a topic's keywords
MAX_AMBIGUOUS_PRECISION = 0.35  # the fraction of a keyword's requests that are about its topic
MIN_STAGE_FRACTION = 0.5  # of the conversations, which are about other topics and still have the keyword
STAGE_WEIGHT = 0.1  # a misleading keyword after the request seldom changes the topic
MAX_UNLISTED_COVERAGE = 0.25  # the fraction of a cluster's requests that have a keyword


class Fix(NamedTuple):
    """A change to the list. `effect` estimates the number of conversations that it improves."""

    effect: float
    message: str


class ListReview:
    """Estimates each conversation's contact reason from its request, and compares the keywords with it."""

    def __init__(self, matches: KeywordMatches, embeddings: StaticEmbeddings | None) -> None:
        self._matches = matches
        self._topics = matches.topics
        corpus = matches.corpus
        self._index = build_request_index(corpus, embeddings)
        self._is_request = np.zeros(len(corpus.turns), bool)
        self._is_request[[turn_index for indices in self._index.turn_indices for turn_index in indices]] = True
        self._request_hits = self._find_request_hits(matches)  # [conversations, topics]
        self._labels = self._label_conversations()

    def format_lines(self, seed: int) -> Iterator[str]:
        """Yield each topic's share and keyword counts, then the fixes."""
        for topic_index, topic in enumerate(self._topics):
            yield f"{topic.name}: about {np.mean(self._labels == topic_index):.1%} of conversations"
            for keyword, turn_indices in zip(topic.keywords, self._matches.turn_indices[topic_index], strict=True):
                yield f"  {keyword:16} {len(turn_indices):7,}" + ("" if turn_indices else "  dead: it never occurs")
        yield ""
        yield f"{self._request_hits.any(1).mean():.0%} of the opening requests have a keyword."
        fixes = self.rank_fixes(seed)
        yield "Fixes, largest effect first:" if fixes else "No fixes to suggest."
        for rank, fix in enumerate(fixes, 1):
            yield f"{rank}. {fix.message}"

    def rank_fixes(self, seed: int) -> list[Fix]:
        """Return at most MAX_FIXES fixes, largest effect first."""
        min_effect = max(MIN_FIX_CONVERSATIONS, MIN_FIX_FRACTION * len(self._labels))
        estimated = [*self._find_unlisted_subjects(seed), *self._find_additions(), *self._find_ambiguous_keywords()]
        fixes = [fix for fix in estimated if fix.effect >= min_effect]
        fixes += [*self._find_shared_keywords(), *self._find_unmatched_topics()]
        return sorted(fixes, key=lambda fix: -fix.effect)[:MAX_FIXES]

    def suggest_keywords(self, topic_index: int) -> list[str]:
        """Return new keywords for the requests about a topic that have none of its keywords."""
        existing_keywords = [keyword for topic in self._topics for keyword in topic.keywords]
        is_member = self._labels == topic_index
        return select_keywords(self._index, is_member, existing_keywords, self._request_hits[:, topic_index])

    def _find_request_hits(self, matches: KeywordMatches) -> np.ndarray:
        return np.add.reduceat(matches.counts * self._is_request[:, None], matches.corpus.offsets[:-1]) > 0

    def _label_conversations(self) -> np.ndarray:
        is_seed = self._request_hits.sum(1) == 1
        keyword_labels = np.where(is_seed, self._request_hits.argmax(1), SpecialLabel.NO_TOPIC)
        centroids = compute_centroids(self._index.vectors[is_seed], keyword_labels[is_seed], len(self._topics))
        similarities = self._index.vectors @ centroids.T
        return np.where(similarities.max(1) > MIN_TOPIC_SIMILARITY, similarities.argmax(1), keyword_labels)

    def _find_conversations(self, turn_indices: list[int] | np.ndarray) -> np.ndarray:
        return np.unique(self._matches.corpus.conversation_indices[turn_indices])

    def _find_unlisted_subjects(self, seed: int) -> Iterator[Fix]:
        existing_keywords = [keyword for topic in self._topics for keyword in topic.keywords]
        has_keyword = self._request_hits.any(1)
        for is_member in cluster_requests(self._index, MAX_CLUSTERS, seed):
            keywords = select_keywords(self._index, is_member, existing_keywords)
            if keywords and has_keyword[is_member].mean() < MAX_UNLISTED_COVERAGE:
                count = int((is_member & ~has_keyword).sum())
                yield Fix(
                    count,
                    f"Add [{', '.join(keywords)}] as a topic, or to a related one: "
                    f"{count:,} similar requests have no keyword.",
                )

    def _find_additions(self) -> Iterator[Fix]:
        additions = [
            Topic(topic.name, self.suggest_keywords(topic_index)[:MAX_ADDED_KEYWORDS])
            for topic_index, topic in enumerate(self._topics)
        ]
        new_hits = self._find_request_hits(match_keywords(additions, self._matches.corpus)) & ~self._request_hits
        for topic_index, addition in enumerate(additions):
            count = int(new_hits[self._labels == topic_index, topic_index].sum())
            yield Fix(
                count,
                f"Add [{', '.join(addition.keywords)}] to {addition.name}: "
                f"they match {count:,} of its requests that its keywords miss.",
            )

    def _find_ambiguous_keywords(self) -> Iterator[Fix]:
        """Judge keywords by requests, because a later mention can be a real change of topic or an agent's remark."""
        for topic_index, topic in enumerate(self._topics):
            for keyword, turn_indices in zip(topic.keywords, self._matches.turn_indices[topic_index], strict=True):
                advice = f"Replace `{keyword}` in {topic.name} with a more specific phrase. It is ambiguous:"
                request_turns = [turn_index for turn_index in turn_indices if self._is_request[turn_index]]
                labels = self._labels[self._find_conversations(request_turns)]
                other_labels = labels[(labels != topic_index) & (labels != SpecialLabel.NO_TOPIC)]
                other_count = np.count_nonzero(self._labels[self._find_conversations(turn_indices)] != topic_index)
                if len(other_labels) > (1 - MAX_AMBIGUOUS_PRECISION) * len(labels):
                    yield Fix(
                        len(other_labels),
                        f"{advice} {len(other_labels):,} of its {len(labels):,} requests resemble other topics, "
                        f"most often {self._topics[int(np.bincount(other_labels).argmax())].name}.",
                    )
                elif other_count > MIN_STAGE_FRACTION * len(self._labels) and len(labels) < MIN_FIX_CONVERSATIONS:
                    message = f"{advice} it occurs later in {other_count:,} conversations about other subjects."
                    yield Fix(STAGE_WEIGHT * other_count, message)

    def _find_shared_keywords(self) -> Iterator[Fix]:
        listings: dict[tuple[str | None, ...], dict[str, tuple[str, list[int]]]] = defaultdict(dict)
        for topic, turns_by_keyword in zip(self._topics, self._matches.turn_indices, strict=True):
            for keyword, turn_indices in zip(topic.keywords, turns_by_keyword, strict=True):
                listings[self._matches.lexicon.split_lemmas(keyword)][topic.name] = (keyword, turn_indices)
        for listing_by_topic in listings.values():
            if len(listing_by_topic) > 1:
                keyword, turn_indices = next(iter(listing_by_topic.values()))
                message = f"Keep `{keyword}` in one topic. It is ambiguous: {' and '.join(listing_by_topic)} list it."
                yield Fix(len(self._find_conversations(turn_indices)), message)

    def _find_unmatched_topics(self) -> Iterator[Fix]:
        names = [
            topic.name
            for topic, turns_by_keyword in zip(self._topics, self._matches.turn_indices, strict=True)
            if not any(turns_by_keyword)
        ]
        if names:
            message = (
                f"Give {', '.join(names)} keywords that the transcripts use, unless the subject is new: none occurs."
            )
            yield Fix(len(names) * len(self._labels) / len(self._topics), message)
