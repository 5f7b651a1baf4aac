"""Restores from the changelog, its repair, and the migration from release 0.2."""

import msgspec
import orjson
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.structs import OffsetAndMetadata

from models.bundles.registry import Registry
from models.bundles.starters import load_starter
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.records.events import encode_json
from models.records.utterance import parse_utterance
from stream_app import Labeler
from stream_app.concurrency import get_time_ms
from stream_app.kafka.admin import ensure_topics
from stream_app.kafka.clients import create_consumer, open_client
from stream_app.state.keys import build_partition_keys
from tests.support.assertions import assert_matches_reference_run
from tests.support.data import generate_conversations, index_by_turn, make_utterances, select_field


def delete_records_before(environment, topic, offset):
    environment.call_admin(lambda admin: admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(offset)}))


def test_versions_closed_conversations_and_repeats_survive_without_the_input(environment):
    environment.configure(partitions=1, registry=environment.directory / "registry")
    registry = Registry(environment.settings.registry)
    registry.create_directory()
    old_version = registry.publish_bundle(load_starter("sgd")).current
    worker = environment.start_worker()
    closing_records = make_utterances("closed", utterance_id="last", end=True)
    environment.send_utterances(make_utterances("closed", "open") + closing_records)
    environment.wait_until_committed()
    environment.stop_worker(worker)

    new_version = registry.publish_bundle(load_starter("switchboard")).current
    delete_records_before(environment, environment.settings.input_topic, 3)
    environment.redis.flushall()
    environment.send_utterances(closing_records + make_utterances("closed", "open", "new"))
    environment.start_worker()
    labels = environment.wait_for_labels(6)
    assert [(label["turn"], label["model_version"], label["context_reset"]) for label in labels[3:]] == [
        (2, new_version, True),
        (1, old_version, False),
        (0, new_version, False),
    ]
    assert "replaying" not in environment.read_log()


def test_history_is_not_labelled_again_after_a_restore(environment):
    environment.configure(partitions=1, mapping="messages")
    messages = [{"role": "user", "content": text} for text in ("Hello", "I need a cab", "To the airport")]
    environment.start_worker()
    environment.send_records([(b"c", encode_json({"messages": messages[:2]}))])
    environment.wait_for_labels(2)
    environment.send_records([(b"c", b'{"end": true}', (("turnstream-mapped", b"1"),))])
    environment.wait_until_committed()
    environment.redis.flushall()
    environment.send_records([(b"c", encode_json({"messages": messages}))])
    environment.wait_until_committed()
    assert select_field(environment.wait_for_labels(3), "c", "turn") == [0, 1, 2]


def test_idle_conversations_close_once_and_expired_ones_stay_deleted(environment):
    environment.configure(partitions=1, delivery="exactly_once", idle_seconds=2, expiry_seconds=1)
    settings = environment.settings
    states_key = build_partition_keys(settings.group, settings.input_topic, 0).states
    idle_ids = [f"idle-{index:04}" for index in reversed(range(1500))]  # more than one update can close
    environment.send_utterances(make_utterances("steady", *idle_ids))
    environment.start_worker()

    def count_idle_segments():
        return sum(1 for key in environment.read_keys(settings.segments_topic) if key.startswith(b"idle"))

    def are_all_expired():
        environment.send_utterances(make_utterances("steady"))
        return count_idle_segments() >= len(idle_ids) and not environment.redis.hexists(states_key, idle_ids[0])

    environment.wait_until(are_all_expired)
    environment.send_utterances(make_utterances("last"))
    environment.wait_until_committed()
    environment.redis.flushall()  # no record follows, so the worker must notice the loss by itself
    environment.wait_until(lambda: b"last" in environment.read_keys(settings.segments_topic))
    assert count_idle_segments() == len(idle_ids)
    assert not environment.redis.hexists(states_key, idle_ids[0])
    assert "replaying" not in environment.read_log()


def test_records_of_a_fenced_writer_are_ignored_after_compaction(environment):
    environment.configure(partitions=1)
    topic = environment.settings.changelog_topic
    config = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    environment.call_admin(lambda admin: ensure_topics(admin, [topic], 1, config))
    records = generate_conversations(20)
    worker = environment.start_worker()
    environment.send_utterances(records[:60])
    environment.wait_until_committed()
    outdated_records = list(environment.read_records(topic))
    environment.send_utterances(records[60:120])
    environment.wait_until_committed()

    async def append_outdated_records(producer):
        for record in outdated_records:
            await producer.send(topic, record.value, record.key, partition=0)
        await producer.flush()

    environment.run_with_producer(append_outdated_records)
    environment.send_utterances(records[120:150])
    environment.wait_until_committed()
    environment.send_utterances(records[150:160])  # rolls the segment
    environment.wait_until_committed()
    environment.stop_worker(worker)
    environment.wait_until(lambda: environment.read_offsets(topic)[0] > outdated_records[-1].offset)

    environment.redis.flushall()
    environment.start_worker()
    environment.send_utterances(records[160:])
    assert_matches_reference_run(environment, records, allow_duplicates=False)
    assert "replaying" not in environment.read_log()


def test_incomplete_changelog_falls_back_to_a_replay(environment):
    environment.configure(partitions=1)
    settings = environment.settings
    environment.call_admin(lambda admin: ensure_topics(admin, [settings.changelog_topic], 1))
    assert b"cleanup.policy=compact" in environment.run_cli("doctor", check=False).stdout
    environment.start_worker()
    for conversation_ids in (["long"] * 3, ["other"]):
        environment.send_utterances(make_utterances(*conversation_ids))
        environment.wait_until_committed()
    last_offset = max(
        record.offset for record in environment.read_records(settings.changelog_topic) if record.key == b"long"
    )
    delete_records_before(environment, settings.changelog_topic, last_offset + 1)
    delete_records_before(environment, settings.input_topic, 2)
    environment.redis.flushall()
    environment.send_utterances(make_utterances("long") * 2)
    assert select_field(environment.wait_for_labels(6), "long", "context_reset") == [False, False, False, True, False]
    assert "holds 1 of the 2 conversations" in environment.read_log()


def test_deleted_changelog_is_written_again_from_redis(environment):
    environment.configure(partitions=1)
    records = generate_conversations(10)
    worker = environment.start_worker()
    environment.send_utterances(records[:40])
    environment.wait_until_committed()
    environment.call_admin(lambda admin: admin.delete_topics([environment.settings.changelog_topic]))
    environment.send_utterances(records[40:50])
    environment.wait_until_committed()
    environment.redis.flushall()
    environment.send_utterances(records[50:])
    assert_matches_reference_run(environment, records, allow_duplicates=False)
    assert "replaying" not in environment.read_log(worker)


def store_as_release_0_2(environment, records):
    """Send `records`, and write Redis and the group's commit as release 0.2 left them before its last delivery."""
    settings = environment.settings
    environment.send_utterances(records)
    timestamp_ms = environment.read_records(settings.input_topic)[-1].timestamp
    utterances = [parse_utterance(record, str(offset)) for offset, record in enumerate(records)]
    for offset, utterance in enumerate(utterances):
        utterance.offset = offset
    [result] = label_batches([UtteranceBatch(utterances, {})], LoadedModel(load_starter("starter")))
    checkpoint = {
        "format": 1,
        "offset": len(records),
        "batch": 2,
        "last_arrived": timestamp_ms,
        "replay_from": 0,
        "swept": -1,
        "lost_before": 0,
        "doubt_until": -1,
        "forgotten": -1,
    }
    outbox = [(settings.labels_topic, label["conversation_id"].encode(), encode_json(label)) for label in result.labels]
    keys = build_partition_keys(settings.group, settings.input_topic, 0)
    metadata = {
        b"\xfffence": "owner:3",
        b"\xffprogress": orjson.dumps(checkpoint | {"batch": 3}),
        b"\xffoutbox": msgspec.msgpack.encode(outbox),
    }
    environment.redis.hset(keys.states, mapping=result.states | metadata)
    environment.redis.zadd(keys.open, dict.fromkeys(result.states, get_time_ms()))
    environment.redis.zadd(keys.origins, {key: state.first_offset for key, state in result.conversations.items()})

    async def commit_offset():
        async with open_client(create_consumer(settings, group_id=settings.group), settings) as consumer:
            topic_partition = TopicPartition(settings.input_topic, 0)
            consumer.assign([topic_partition])
            await consumer.commit({topic_partition: OffsetAndMetadata(len(records), orjson.dumps(checkpoint).decode())})

    environment.run_coroutine(commit_offset())


@pytest.mark.parametrize(("delivery", "has_redis_state"), [("at_least_once", False), ("exactly_once", True)])
def test_state_and_commits_of_release_0_2_migrate(environment, delivery, has_redis_state):
    environment.configure(partitions=1, delivery=delivery)
    records = generate_conversations(10, end=False)
    old_count = len(records) // 2
    store_as_release_0_2(environment, records[:old_count])
    if not has_redis_state:
        environment.redis.flushall()
    worker = environment.start_worker()
    environment.wait_for_log("ready", worker)
    environment.wait_until(lambda: b"\xffcommit" in environment.read_keys(environment.settings.changelog_topic))
    environment.stop_worker(worker)

    delete_records_before(environment, environment.settings.input_topic, old_count)
    environment.redis.flushall()
    environment.send_utterances(records[old_count:])
    environment.start_worker()
    expected = Labeler().label(records)[0 if has_redis_state else old_count :]
    assert index_by_turn(environment.wait_for_labels(len(expected))) == index_by_turn(expected)


def test_doctor_accepts_an_eviction_policy_that_needs_a_ttl(environment):
    environment.redis.config_set("maxmemory-policy", "volatile-lru", "maxmemory", "1gb")
    output = environment.run_cli("doctor").stdout.decode()
    assert "evict" not in output
    assert f"--create --topic {environment.settings.changelog_topic} --partitions 4" in output
