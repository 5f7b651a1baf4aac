"""One history for each conversation: record keys, added partitions, resends, timestamps and rekeying."""

from aiokafka.admin import NewPartitions

from stream_app.concurrency import get_time_ms
from stream_app.state.keys import build_resent_key
from tests.support.data import make_utterances, parse_jsonl, select_field

MINUTE_MS = 60_000


def resend_dead_letters(environment):
    return environment.run_cli("dead-letters", "resend").stdout.decode().strip()


def test_mispartitioned_records_are_rejected_then_resent_once_despite_a_redis_loss(environment):
    environment.send_with_key(make_utterances("unkeyed"), key=None)
    environment.send_with_key(make_utterances("by-customer"), key=b"customer", partition=3)
    environment.send_with_key(make_utterances("by-id"), key=b"by-id", partition=3)
    assert b"TURNSTREAM_REKEY" in environment.run_cli("doctor", check=False).stdout
    environment.start_worker()
    environment.wait_for_labels(2)
    environment.send_with_key(make_utterances("by-customer"), key=b"stray", partition=0)
    environment.wait_for_dead_letters(2)
    environment.wait_until_committed()

    environment.redis.flushall()
    environment.send_with_key(make_utterances("by-id"), key=b"other", partition=1)
    environment.send_with_key(make_utterances("by-id"), key=b"by-id", partition=2)  # another partitioner
    environment.send_with_key(make_utterances("by-customer"), key=b"customer", partition=3)
    environment.wait_until_committed()
    dead_letters = parse_jsonl(environment.run_cli("dead-letters", "list").stdout)
    assert sorted((event["reason"], event["partition"]) for event in dead_letters)[1:] == [
        ("wrong_key", partition) for partition in range(3)
    ]
    assert resend_dead_letters(environment) == "4 sent"
    environment.wait_until_committed()
    environment.redis.flushall()
    assert resend_dead_letters(environment) == "4 sent before"
    labels = environment.wait_for_labels(7)
    assert select_field(labels, "unkeyed", "turn") == [0]
    assert select_field(labels, "by-customer", "turn") == [0, 1, 2]
    assert select_field(labels, "by-id", "turn") == [0, 1, 2]


def test_resent_ids_migrate_from_redis_and_expire_with_their_dead_letters(environment):
    settings = environment.settings
    environment.start_worker()
    environment.send_with_key(make_utterances("unkeyed"), key=None)
    [dead_letter] = environment.wait_for_dead_letters(1)
    expired_id = f"{settings.input_topic}:0:99:1"
    environment.redis.sadd(build_resent_key(settings.group), dead_letter["event_id"], expired_id)
    assert resend_dead_letters(environment) == "1 sent before"
    assert not environment.redis.exists(build_resent_key(settings.group))
    environment.wait_until(lambda: len(environment.read_records(settings.control_topic)) == 3)
    latest_values = {record.key: record.value for record in environment.read_records(settings.control_topic)}
    assert latest_values == {
        b"\xffresent:" + dead_letter["event_id"].encode(): b"",
        b"\xffresent:" + expired_id.encode(): None,
    }


def test_added_partitions_split_no_conversation(environment):
    environment.configure(partitions=2)
    old_ids = [f"old-{index}" for index in range(20)]
    new_ids = [f"new-{index}" for index in range(20)]
    worker = environment.start_worker()
    environment.send_utterances(make_utterances(*old_ids))
    environment.wait_for_labels(len(old_ids))
    environment.call_admin(lambda admin: admin.create_partitions({environment.settings.input_topic: NewPartitions(3)}))
    environment.configure(partitions=3)
    environment.wait_until(lambda: environment.count_partitions(environment.settings.input_topic) == 3)
    environment.send_utterances(make_utterances(*old_ids, *new_ids))

    def count_events():
        topics = [environment.settings.labels_topic, environment.settings.dead_letter_topic]
        return sum(len({record.value for record in environment.read_records(topic)}) for topic in topics)

    environment.wait_until(lambda: count_events() == 60)
    assert resend_dead_letters(environment).endswith(" sent")
    labels = environment.wait_for_labels(60)
    assert all(select_field(labels, conversation_id, "turn") == [0, 1] for conversation_id in old_ids)
    assert all(select_field(labels, conversation_id, "turn") == [0] for conversation_id in new_ids)
    assert worker.poll() is None


def test_invalid_timestamps_close_no_conversation(environment):
    environment.configure(partitions=1)
    now_ms = get_time_ms()
    timestamps_by_id = {
        "seconds": [now_ms // 1000, now_ms, now_ms],
        "ahead": [now_ms, now_ms + 35 * MINUTE_MS, now_ms],
        "idle": [now_ms - 35 * MINUTE_MS, now_ms, now_ms],
    }
    for conversation_id, timestamps in timestamps_by_id.items():
        for timestamp_ms in timestamps:
            environment.send_with_key(make_utterances(conversation_id), b"key", timestamp_ms=timestamp_ms)
    environment.start_worker()
    labels = environment.wait_for_labels(9)
    assert [label["turn"] for label in labels] == [0, 1, 2] * 3
    assert [label["conversation_id"] for label in labels if label["context_reset"]] == ["idle"]


def test_rekeying_preserves_timestamps_and_event_ids(environment):
    environment.configure(rekey=True, idle_seconds=2)
    worker = environment.start_worker()
    environment.wait_for_log("ready", worker)
    start_ms = get_time_ms() - MINUTE_MS
    environment.send_with_key(make_utterances("c"), None, partition=0, timestamp_ms=start_ms)
    environment.wait_for_labels(1)
    environment.stop_worker(worker)
    environment.send_with_key(make_utterances("c"), None, partition=0, timestamp_ms=start_ms + 1000)
    idle_at_ms = get_time_ms() + 2000
    environment.wait_until(lambda: get_time_ms() > idle_at_ms)
    worker = environment.start_worker()
    labels = environment.wait_for_labels(2)
    assert [label["context_reset"] for label in labels] == [False, False]
    environment.wait_for_segments(1)
    environment.stop_worker(worker)

    environment.run_cli("reset", "--to", "earliest")
    environment.start_worker()
    environment.wait_until(lambda: len(environment.read_records(environment.settings.labels_topic)) >= 4)
    assert environment.wait_for_labels(2) == labels
