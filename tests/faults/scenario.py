"""The soak test's traffic and operator actions, recorded as a `History` for the oracle."""

import time
from collections import defaultdict

from models.bundles.bundle import Bundle
from models.bundles.registry import Registry
from models.bundles.starters import load_starter
from models.inference.model import LoadedModel
from models.records.events import encode_json
from stream_app.concurrency import get_time_ms
from stream_app.state.keys import build_partition_keys
from tests.faults.injector import FaultInjector, TrafficSource
from tests.faults.oracle import (
    History,
    RoutingChange,
    SendTime,
    decode_event_index,
    index_first_deliveries,
    verify_events,
)

END_PROBABILITY = 0.6  # the other conversations close by the idle timeout
REOPEN_PROBABILITY = 0.15
REPEAT_PROBABILITY = 0.02


def add_lifecycle_events(records, rng):
    """Return `records` with missing ends, reopened conversation IDs, repeats, and the oracle's `timestamp` field.

    Each conversation in `records` must have `end` set on its last record.
    """
    result = []
    new_ids = {}
    finished_ids = []
    last_records = {}

    def append_record(record):
        result.append(record | {"timestamp": len(result)})

    for index, source in enumerate(records):
        source_id = source["conversation_id"]
        if source_id not in new_ids:
            new_ids[source_id] = source_id
            if finished_ids and rng.random() < REOPEN_PROBABILITY:
                new_ids[source_id] = finished_ids.pop(rng.choice([-1, rng.randrange(len(finished_ids))]))
                append_record(last_records[new_ids[source_id]])  # a repeat after the conversation has closed
        conversation_id = new_ids[source_id]
        if conversation_id in last_records and rng.random() < REPEAT_PROBABILITY:
            append_record(last_records[conversation_id])
        end = bool(source.get("end")) and rng.random() < END_PROBABILITY
        last_records[conversation_id] = source | {
            "conversation_id": conversation_id,
            "utterance_id": f"u{index}",
            "end": end,
        }
        append_record(last_records[conversation_id])
        if source.get("end"):
            finished_ids.append(conversation_id)
    return result


def build_bundles():
    """Return four versions. Two have the same weights as another, and two have no topic model."""
    starters = [load_starter("starter"), load_starter("switchboard")]
    return starters + [Bundle({**starter.files, "MODEL_CARD.md": b"A copy."}) for starter in starters]


class RecordedTraffic(TrafficSource):
    """Record when each record is sent. With `rekey`, the record key is not the conversation ID."""

    def __init__(self, environment, history, chunk_size):
        super().__init__(environment, history.records, chunk_size)
        self.history = history

    def _send_until(self, end_index):
        key_prefix = "customer-" if self.environment.settings.rekey else ""
        records = self.records[self.sent_count : end_index]
        start_ms = get_time_ms()
        self.environment.send_records(
            ((key_prefix + record["conversation_id"]).encode(), encode_json(record)) for record in records
        )
        self.history.send_times += [SendTime(start_ms, get_time_ms())] * len(records)
        self.sent_count = end_index


class SoakScenario(FaultInjector):
    """A `FaultInjector` that also promotes, rolls back and forgets. It configures the registry of `environment`."""

    def __init__(self, environment, broker, redis_server, rng, records, chunk_size):
        summaries_topic = f"{environment.settings.group}-summaries"
        environment.configure(registry=environment.directory / "registry", summaries_topic=summaries_topic)
        self.registry = Registry(environment.settings.registry)
        self.registry.create_directory()
        bundles = build_bundles()
        for bundle in reversed(bundles):
            routing = self.registry.publish_bundle(bundle)
        self.history = History(
            add_lifecycle_events(records, rng),
            {bundle.version: LoadedModel(bundle) for bundle in bundles},
            int(environment.settings.idle_seconds * 1000),
            routing_changes=[RoutingChange(0, routing)],
        )
        self.traffic = RecordedTraffic(environment, self.history, chunk_size)
        super().__init__(environment, broker, redis_server, rng, self.traffic.send_chunk)

    def promote_version(self):
        self._change_routing(lambda routing: routing.promote_version(self._choose_other_version(routing)))

    def start_canary(self):
        self._change_routing(lambda routing: routing.set_canary(self._choose_other_version(routing), 0.3))

    def roll_back_version(self):
        routing = self.registry.read_routing()
        if not routing.canary and not routing.rollback_stack:
            self.promote_version()
        self._change_routing(lambda routing: routing.roll_back())

    def pause_traffic(self):
        """Let every open conversation reach the idle timeout."""
        time.sleep(self.environment.settings.idle_seconds + 1)

    def forget_conversation(self):
        """Forget a conversation that has just had a record, which may still be waiting."""
        self.send_traffic()
        sent_count = self.traffic.sent_count
        conversation_id = self.history.records[sent_count - 1]["conversation_id"]
        self.environment.wait_until(
            lambda: self.environment.run_cli("forget", conversation_id, check=False).returncode == 0
        )
        self.history.deletions[conversation_id].append(sent_count)

    def verify_output(self):
        """Send the remaining records, wait until every conversation has closed, and run the oracle.

        Returns:
            The numbers of distinct labels, distinct segments and repeated events.
        """
        environment = self.environment
        settings = environment.settings
        while self.traffic.sent_count < len(self.history.records):
            self.send_traffic()
        self._wait_for_last_labels()
        environment.wait_until(self._is_every_conversation_closed)
        time.sleep(1)  # for the transaction markers

        allow_duplicates = settings.delivery == "at_least_once"
        label_records = environment.read_records(settings.labels_topic)
        segment_records = environment.read_records(settings.segments_topic)
        labels = index_first_deliveries(label_records, allow_duplicates)
        segments = index_first_deliveries(segment_records, allow_duplicates)
        summaries = index_first_deliveries(environment.read_records(settings.summaries_topic), allow_duplicates)
        verify_events(self.history, labels, segments, summaries)
        assert not environment.read_records(settings.dead_letter_topic)
        return len(labels), len(segments), len(label_records) + len(segment_records) - len(labels) - len(segments)

    def _choose_other_version(self, routing):
        return self.rng.choice([version for version in routing.published if version != routing.current])

    def _change_routing(self, transition):
        self.send_traffic()
        start_ms = get_time_ms()
        self.history.routing_changes.append(RoutingChange(start_ms, self.registry.update_routing("soak", transition)))
        time.sleep(self.rng.random())

    def _wait_for_last_labels(self):
        """Wait for the label of each conversation's last new record, unless it was forgotten."""
        indices_by_id = defaultdict(dict)
        for index, record in enumerate(self.history.records):
            indices_by_id[record["conversation_id"]].setdefault(record["utterance_id"], index)
        missing_indices = {
            max(indices.values()) for key, indices in indices_by_id.items() if key not in self.history.deletions
        }
        read_count = 0

        def has_all_labels():
            nonlocal read_count
            records = self.environment.read_records(self.environment.settings.labels_topic)
            missing_indices.difference_update(decode_event_index(record.value) for record in records[read_count:])
            read_count = len(records)
            return not missing_indices

        self.environment.wait_until(has_all_labels)

    def _is_every_conversation_closed(self):
        """Return whether Redis has every partition's checkpoint, no open conversation and no undelivered outbox."""
        settings = self.environment.settings
        redis = self.environment.redis
        for partition in range(settings.partitions):
            keys = build_partition_keys(settings.group, settings.keyed_topic, partition)
            commands = redis.pipeline().hmget(keys.states, b"\xffprogress", b"\xffoutbox").zcard(keys.open)
            (checkpoint, outbox), open_count = commands.execute()
            if not checkpoint or outbox or open_count:
                return False
        return True
