"""Assertions on the output of workers."""

from collections import Counter, defaultdict
from typing import NamedTuple

from stream_app import Labeler
from tests.support.data import index_by_turn


class SegmentSpan(NamedTuple):
    conversation_id: str
    segment: int
    first_turn: int
    last_turn: int


def assert_matches_reference_run(environment, records, model="starter", allow_duplicates=True):
    """Assert that the workers' output for `records` equals that of one fault-free `Labeler` run.

    If `allow_duplicates` is true, an event may be delivered more than once, but only with identical bytes.
    """
    expected_labels = Labeler(model).label(records)
    labels = environment.wait_for_labels(len(expected_labels))
    _assert_labels_equal(labels, expected_labels)

    expected_spans = _find_closed_segments(records, expected_labels)
    segments = environment.wait_for_segments(len(expected_spans))
    spans = [SegmentSpan(*(segment[field] for field in SegmentSpan._fields)) for segment in segments]
    assert Counter(spans) == Counter(expected_spans)

    _assert_turn_order(labels)
    settings = environment.settings
    for topic, events in [(settings.labels_topic, labels), (settings.segments_topic, segments)]:
        values = [record.value for record in environment.read_records(topic)]
        assert len(set(values) if allow_duplicates else values) == len(events)


def _assert_labels_equal(labels, expected_labels):
    assert len(labels) == len(expected_labels)
    actual_by_turn = index_by_turn(labels)
    mismatches = [
        {"expected": expected, "actual": actual_by_turn.get(key)}
        for key, expected in index_by_turn(expected_labels).items()
        if actual_by_turn.get(key) != expected
    ]
    assert not mismatches, f"{len(mismatches)} labels differ, such as {mismatches[0]}"


def _assert_turn_order(labels):
    turn_counts = Counter()
    for label in labels:
        assert label["turn"] == turn_counts[label["conversation_id"]], "first deliveries are out of order"
        turn_counts[label["conversation_id"]] += 1


def _find_closed_segments(records, labels):
    """Return the spans of the segments that a later segment or an `end` record closes."""
    ended_ids = {str(record["conversation_id"]) for record in records if record.get("end")}
    turns_by_segment = defaultdict(list)
    for label in labels:
        turns_by_segment[label["conversation_id"], label["segment"]].append(label["turn"])
    return [
        SegmentSpan(conversation_id, segment, turns[0], turns[-1])
        for (conversation_id, segment), turns in turns_by_segment.items()
        if conversation_id in ended_ids or (conversation_id, segment + 1) in turns_by_segment
    ]


def assert_no_tracebacks(log):
    """Assert that `log` has neither an uncaught exception nor a JSON log record with a `traceback` field."""
    assert "Traceback" not in log
    assert '"traceback":' not in log
