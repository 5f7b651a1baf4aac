"""Scoring of contact reasons."""

import pytest

from training.data.corpus import Corpus, Turn
from training.reproduce.topics.contact_reasons import score_reasons


def test_reason_is_scored_by_conversation_and_topics_by_turn():
    gold_topics = [[None, "a", "a", "a"], ["b"], [None]]
    corpus = Corpus("test", [[Turn("Hi", None, topic=topic) for topic in topics] for topics in gold_topics])
    labels = [{"act": None, "topic": topic, "topic_confidence": 0.9} for topic in [None, "b", "a", "a", "a", "b"]]
    scores = score_reasons(labels, corpus)
    assert (scores.conversation_count, scores.turn_accuracy, scores.reason_accuracy) == (2, 0.5, 0.5)
    assert scores.mean_turn_accuracy == pytest.approx(1 / 3)
