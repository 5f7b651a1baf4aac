"""Statistics of a topic model's predictions, most of which need no gold labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from training.data.corpus import NO_TOPIC_NAME, Corpus
from training.data.keywords import KeywordMatches
from training.data.openings import find_request_turns
from training.evaluation.metrics import count_topic_changes
from training.evaluation.report import KeywordAgreement, KeywordConflict, Percentiles, TopicStatistics
from training.evaluation.scoring import AlignedPredictions, LabelNames, round_score


class KeywordRequest(NamedTuple):
    """The first turn of an opening request that has keywords, all of which belong to `topic`."""

    turn_index: int
    topic: str
    is_unambiguous: bool  # at least one of the keywords is


def compute_topic_statistics(
    matches: KeywordMatches,
    ambiguous_keywords: Mapping[str, Sequence[str]],
    predictions: LabelNames,
    segments: list[int],
    aligned: AlignedPredictions | None,
) -> TopicStatistics:
    """Summarize `predictions` and `segments`, which have one item for each turn of `matches.corpus`."""
    corpus = matches.corpus
    segment_lengths = Counter(zip(corpus.conversation_indices.tolist(), segments, strict=True))
    p10, median, p90 = np.percentile(list(segment_lengths.values()), [10, 50, 90]).tolist()
    listed_topics = {NO_TOPIC_NAME, *(topic.name.casefold() for topic in matches.topics)}
    gold_topics = {turn.topic for turn in corpus.turns if turn.topic}
    conversations = _split_by_conversation(corpus, predictions)
    change_counts = list(map(count_topic_changes, conversations))
    gold_changes = None
    spurious_changes = None
    if aligned:
        gold_counts = {index: count_topic_changes(labels) for index, labels in aligned.group_gold_labels().items()}
        gold_changes = round_score(fmean(gold_counts.values()))
        spurious_changes = round_score(
            fmean(max(0, change_counts[index] - count) for index, count in gold_counts.items())
        )
    requests = find_keyword_requests(matches, ambiguous_keywords)
    unambiguous_requests = [request for request in requests if request.is_unambiguous]
    return TopicStatistics(
        null_rate=round_score(predictions.count(None) / len(predictions)),
        segment_count=len(segment_lengths),
        turns_per_segment=Percentiles(p10=p10, median=median, p90=p90),
        unlisted_gold_topics=sorted(topic for topic in gold_topics if topic.casefold() not in listed_topics),
        null_conversation_rate=round_score(fmean(not any(labels) for labels in conversations)),
        changes_per_conversation=round_score(fmean(change_counts)),
        gold_changes_per_conversation=gold_changes,
        spurious_changes_per_conversation=spurious_changes,
        keyword_agreement=_compute_keyword_agreement(unambiguous_requests, predictions),
        ambiguous_keywords=[keyword for keywords in ambiguous_keywords.values() for keyword in keywords],
        overall_keyword_agreement=_compute_keyword_agreement(requests, predictions) if ambiguous_keywords else None,
    )


def find_keyword_requests(
    matches: KeywordMatches, ambiguous_keywords: Mapping[str, Sequence[str]]
) -> list[KeywordRequest]:
    """Return the opening requests whose keywords all belong to one topic. `ambiguous_keywords` is by topic name."""
    unambiguous_turns = {
        turn_index
        for topic, turns_by_keyword in zip(matches.topics, matches.turn_indices, strict=True)
        for keyword, turn_indices in zip(topic.keywords, turns_by_keyword, strict=True)
        if keyword not in ambiguous_keywords.get(topic.name, ())
        for turn_index in turn_indices
    }
    topic_counts = np.count_nonzero(matches.counts, axis=1)
    requests = []
    for turn_indices in find_request_turns(matches.corpus):
        turn_index = next((index for index in turn_indices if topic_counts[index]), None)
        if turn_index is not None and topic_counts[turn_index] == 1:
            topic = matches.topics[matches.counts[turn_index].argmax()]
            requests.append(KeywordRequest(turn_index, topic.name, turn_index in unambiguous_turns))
    return requests


def _compute_keyword_agreement(requests: list[KeywordRequest], predictions: LabelNames) -> KeywordAgreement | None:
    if not requests:
        return None
    pairs = ((request.topic, predictions[request.turn_index] or NO_TOPIC_NAME) for request in requests)
    conflicts = Counter(pair for pair in pairs if pair[0] != pair[1])
    worst_conflict = None
    if conflicts:
        [((keyword_topic, model_label), count)] = conflicts.most_common(1)
        worst_conflict = KeywordConflict(keyword_topic=keyword_topic, model_label=model_label, request_count=count)
    return KeywordAgreement(
        request_count=len(requests),
        rate=round_score(1 - conflicts.total() / len(requests)),
        worst_conflict=worst_conflict,
    )


def _split_by_conversation(corpus: Corpus, labels: LabelNames) -> list[LabelNames]:
    return [labels[start:stop] for start, stop in zip(corpus.offsets[:-1], corpus.offsets[1:], strict=True)]
