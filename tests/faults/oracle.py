"""The soak test's oracle.

Timing decides which version a new context gets, and whether a pause is an idle timeout. The oracle takes each such
decision from the output, verifies that the history allows it, and recomputes every event with the engine.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import batched, pairwise
from math import inf
from typing import NamedTuple

import msgspec

from models.inference.engine import UtteranceBatch, label_batches
from models.inference.state import deserialize_state, serialize_state
from models.records.utterance import parse_utterance

ROUTING_PROPAGATION_MS = 15_000  # a worker may be suspended, or still loading the version
LIFETIMES_PER_CHUNK = 2000  # bounds the memory of the decoded events


class SendTime(NamedTuple):
    """Bounds of the time at which a record was produced."""

    earliest_ms: int
    latest_ms: int


class RoutingChange(NamedTuple):
    time_ms: int
    routing: object


@dataclass
class History:
    """Everything that the workers were given. The `timestamp` field of each record is its index in `records`.

    Attributes:
        deletions: For each forgotten conversation ID, the number of records that were sent before each request.
    """

    records: list
    models: dict
    idle_timeout_ms: int
    send_times: list[SendTime] = field(default_factory=list)
    routing_changes: list[RoutingChange] = field(default_factory=list)
    deletions: dict = field(default_factory=lambda: defaultdict(list))

    def list_routings(self, index, delivery_time_ms):
        """Return the routings under which a worker may have labelled record `index`."""
        earliest_ms = self.send_times[index].earliest_ms - ROUTING_PROPAGATION_MS
        periods = pairwise([*self.routing_changes, RoutingChange(inf, None)])
        return [
            change.routing
            for change, next_change in periods
            if change.time_ms <= delivery_time_ms and next_change.time_ms >= earliest_ms
        ]

    def may_be_idle(self, index, next_time_ms):
        return next_time_ms - self.send_times[index].earliest_ms >= self.idle_timeout_ms

    def must_be_idle(self, index, next_index):
        return self.send_times[next_index].earliest_ms - self.send_times[index].latest_ms > self.idle_timeout_ms


@dataclass
class _Context:
    """Consecutive records of a conversation that share a model and its hidden states."""

    version: str
    indices: list[int]
    closes_idle: bool = False


@dataclass
class _Lifetime:
    """The records of a conversation ID between two deletion requests."""

    conversation_id: str
    indices: list[int] = field(default_factory=list)
    is_forgotten: bool = False
    state: bytes | None = None


class _EventKey(msgspec.Struct):
    timestamp: int | None = None  # of a label
    ended_at: int | None = None  # of a segment or a summary


_decode_event_key = msgspec.json.Decoder(_EventKey).decode


def decode_event_index(value):
    """Return the record index of an encoded label's utterance, or of an encoded segment's last utterance."""
    key = _decode_event_key(value)
    return key.ended_at if key.timestamp is None else key.timestamp


def index_first_deliveries(kafka_records, allow_duplicates):
    """Return each event's first Kafka record by the index of its last utterance, after checking order and repeats."""
    deliveries = {}
    last_indices = {}
    for record in kafka_records:
        index = decode_event_index(record.value)
        if index in deliveries:
            assert allow_duplicates, f"an event was repeated: {record.value}"
            assert record.value == deliveries[index].value, f"events differ: {deliveries[index].value} {record.value}"
        else:
            assert index > last_indices.get(record.key, -1), f"delivered out of order: {record.value}"
            deliveries[index] = record
            last_indices[record.key] = index
    return deliveries


def verify_events(history, label_deliveries, segment_deliveries, summary_deliveries):
    """Assert that the deliveries, from `index_first_deliveries`, are exactly the events that `history` allows."""
    for lifetimes in batched(_split_lifetimes(history), LIFETIMES_PER_CHUNK, strict=False):
        indices = [index for lifetime in lifetimes for index in lifetime.indices]
        labels = _decode_events(label_deliveries, indices)
        segments = _decode_events(segment_deliveries, indices)
        summaries = _decode_events(summary_deliveries, indices)
        contexts = [_split_contexts(lifetime, labels, summaries) for lifetime in lifetimes]
        expected_labels, expected_segments, expected_summaries = _recompute_events(history, lifetimes, contexts)
        _assert_events_equal("labels", labels, expected_labels)
        _assert_events_equal("segments", segments, expected_segments)
        _assert_events_equal("summaries", summaries, expected_summaries)
        for lifetime, lifetime_contexts in zip(lifetimes, contexts, strict=True):
            _verify_decisions(history, lifetime, lifetime_contexts, label_deliveries, summary_deliveries)


def _split_lifetimes(history):
    lifetimes = {}
    for index, record in enumerate(history.records):
        conversation_id = record["conversation_id"]
        cutoffs = history.deletions.get(conversation_id, ())
        generation = sum(1 for cutoff in cutoffs if cutoff <= index)
        if (conversation_id, generation) not in lifetimes:
            lifetimes[conversation_id, generation] = _Lifetime(conversation_id, is_forgotten=generation < len(cutoffs))
        lifetimes[conversation_id, generation].indices.append(index)
    return list(lifetimes.values())


def _decode_events(deliveries, indices):
    return {
        index: msgspec.json.decode(deliveries[index].value) | {"event_id": None}
        for index in indices
        if index in deliveries
    }


def _split_contexts(lifetime, labels, summaries):
    """Split the records of `lifetime` where the output starts a new context."""
    labelled_indices = [index for index in lifetime.indices if index in labels]
    if not labelled_indices:
        assert lifetime.is_forgotten, f"labels differ: {lifetime.conversation_id} has none"
        return []
    contexts = [_Context(labels[labelled_indices[0]]["model_version"], [])]
    previous_index = None

    def has_closed_idle(index):
        return index in summaries and summaries[index]["reason"] == "idle"

    for index in lifetime.indices:
        if lifetime.is_forgotten and index > labelled_indices[-1]:
            break  # the records that were still waiting get no label
        label = labels.get(index)
        if label and previous_index is not None and label["context_reset"]:
            contexts[-1].closes_idle = has_closed_idle(previous_index)
            contexts.append(_Context(label["model_version"], []))
        contexts[-1].indices.append(index)
        if label:
            previous_index = index
    contexts[-1].closes_idle = not lifetime.is_forgotten or has_closed_idle(previous_index)
    return contexts


def _recompute_events(history, lifetimes, contexts):
    """Run the engine on the first context of every lifetime, then on every second one, and so on."""
    labels = {}
    segments = {}
    summaries = {}
    for context_index in range(max(map(len, contexts))):
        contexts_by_version = defaultdict(list)
        for lifetime, lifetime_contexts in zip(lifetimes, contexts, strict=True):
            if context_index < len(lifetime_contexts):
                context = lifetime_contexts[context_index]
                contexts_by_version[context.version].append((lifetime, context))
        for version, pairs in contexts_by_version.items():
            results = label_batches([_build_batch(history, *pair) for pair in pairs], history.models[version])
            for (lifetime, context), result in zip(pairs, results, strict=True):
                state = deserialize_state(result.states[lifetime.conversation_id])
                if context.closes_idle:
                    events = state.close_conversation(lifetime.conversation_id, "idle")
                    result.segments += events.segments
                    result.summaries += events.summaries
                lifetime.state = serialize_state(state)
                labels.update((label["timestamp"], label | {"event_id": None}) for label in result.labels if label)
                segments.update((segment["ended_at"], segment | {"event_id": None}) for segment in result.segments)
                summaries.update((summary["ended_at"], summary | {"event_id": None}) for summary in result.summaries)
    return labels, segments, summaries


def _build_batch(history, lifetime, context):
    utterances = [parse_utterance(history.records[index], "") for index in context.indices]
    return UtteranceBatch(utterances, {lifetime.conversation_id: lifetime.state} if lifetime.state else {})


def _assert_events_equal(name, actual, expected):
    differences = [
        {"expected": expected.get(index), "actual": actual.get(index)}
        for index in sorted(actual.keys() | expected.keys())
        if actual.get(index) != expected.get(index)
    ]
    assert not differences, f"{len(differences)} {name} differ, such as {differences[0]}"


def _verify_decisions(history, lifetime, contexts, label_deliveries, summary_deliveries):
    """Assert that each context has a permitted version, and that it ended when, and only when, it had to."""
    conversation_id = lifetime.conversation_id
    for context, next_context in pairwise([*contexts, None]):
        indices = [index for index in context.indices if index in label_deliveries]
        routings = history.list_routings(indices[0], label_deliveries[indices[0]].timestamp)
        routes = [routing.get_route(None) for routing in routings]
        versions = {each.canary if each.is_routed_to_canary(conversation_id) else each.current for each in routes}
        assert context.version in versions, f"record {indices[0]} started on {context.version}, not one of {versions}"
        last_index = indices[-1]
        routings = history.list_routings(last_index, label_deliveries[last_index].timestamp)
        assert any(context.version not in each.retired for each in routings), f"record {last_index}: retired version"
        for index, next_index in pairwise(indices):
            assert not history.must_be_idle(index, next_index), f"no idle timeout after record {index}"

        if context.closes_idle and last_index in summary_deliveries and not history.records[last_index]["end"]:
            closed_at_ms = summary_deliveries[last_index].timestamp
            if next_context:
                closed_at_ms = min(closed_at_ms, history.send_times[next_context.indices[0]].latest_ms)
            assert history.may_be_idle(last_index, closed_at_ms), f"early idle timeout after record {last_index}"
        if next_context and not context.closes_idle and not history.records[last_index]["end"]:
            next_index = next_context.indices[0]
            routings = history.list_routings(next_index, label_deliveries[next_index].timestamp)
            assert any(context.version in each.retired for each in routings), f"record {next_index}: needless reset"
