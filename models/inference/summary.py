"""The running totals of an open conversation, from which its summary is built."""

from typing import Any, NamedTuple

import msgspec

from models.records.utterance import Timestamp


class ContactReason(NamedTuple):
    """A conversation's main topic. `confidence` is None if `topic` is."""

    topic: str | None
    confidence: float | None


class ConversationTotals(msgspec.Struct, array_like=True, gc=False):
    """Totals since the conversation last opened. They are stored as an array, so never reorder the fields."""

    first_event_id: str
    first_turn: int
    started_at: Timestamp
    first_record_timestamp_ms: int
    passthrough_fields: dict[str, Any] | None = None  # of the first utterance
    ended_at: Timestamp = None
    last_record_timestamp_ms: int = 0
    act_counts: dict[str, int] = {}
    topic_weights: dict[str | None, float] = {}  # summed confidences, in order of first occurrence
    weighted_turn_count: int = 0

    def add_turn(self, act: str | None, topic: str | None, topic_confidence: float | None) -> None:
        """Count one labelled turn. Null topics before the first subject, such as greetings, get no weight."""
        if act is not None:
            self.act_counts[act] = self.act_counts.get(act, 0) + 1
        weights = self.topic_weights
        if topic_confidence is not None and (weights or topic is not None):
            weights[topic] = weights.get(topic, 0.0) + topic_confidence
            self.weighted_turn_count += 1

    def list_topics(self) -> list[str]:
        """Return the topics so far, in order of first occurrence."""
        return [topic for topic in self.topic_weights if topic is not None]

    def compute_contact_reason(self) -> ContactReason:
        """Return the topic with the largest weight. Its confidence is that weight per weighted turn."""
        topic = max(self.topic_weights, key=self.topic_weights.__getitem__, default=None)
        if topic is None:
            return ContactReason(None, None)
        return ContactReason(topic, round(self.topic_weights[topic] / self.weighted_turn_count, 4))
