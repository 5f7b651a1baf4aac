"""Which keywords the transcripts show to be ambiguous, because requesters also use them for other topics."""

import numpy as np

from training.data.keywords import KeywordMatches

MIN_PRECISION = 0.9


def find_ambiguous_keywords(
    matches: KeywordMatches, is_responder: np.ndarray, posteriors: np.ndarray
) -> dict[str, list[str]]:
    """Return, by topic name, the keywords whose turns mean `posteriors` give less than MIN_PRECISION for that topic.

    Only the turns that a keyword could decide count: a requester's, without a keyword of another topic.
    """
    is_counted = ~is_responder & (np.count_nonzero(matches.counts, axis=1) == 1)
    ambiguous: dict[str, list[str]] = {}
    for topic_index, (topic, turns_by_keyword) in enumerate(zip(matches.topics, matches.turn_indices, strict=True)):
        for keyword, turn_indices in zip(topic.keywords, turns_by_keyword, strict=True):
            probabilities = posteriors[turn_indices, topic_index][is_counted[turn_indices]]
            # The list itself counts as one use that agrees.
            if (probabilities.sum() + 1) / (len(probabilities) + 1) < MIN_PRECISION:
                ambiguous.setdefault(topic.name, []).append(keyword)
    return ambiguous
