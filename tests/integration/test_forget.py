"""`turnstream forget`: no path restores a forgotten conversation."""

from stream_app.concurrency import get_time_ms
from tests.support.data import make_utterances, select_field

FAST_CLOCK_MS = 360_000


def forget_conversation(environment, conversation_id):
    return environment.run_cli("forget", conversation_id).stdout.decode()


def test_state_leaves_redis_and_the_changelog_and_no_resend_or_restore_revives_it(environment):
    settings = environment.settings
    environment.start_worker()
    environment.send_utterances(make_utterances("retained", "deleted", "deleted"))
    environment.send_with_key(make_utterances("deleted"), key=None)
    environment.wait_for_labels(3)
    environment.wait_for_dead_letters(1)
    output = forget_conversation(environment, "deleted")
    assert "holds no state" in output
    assert f"{settings.input_topic}: 168 hours" in output
    assert not any(environment.redis.hexists(key, "deleted") for key in environment.redis.keys("*:states"))
    assert environment.run_cli("dead-letters", "resend").stdout == b"1 forgotten\n"
    assert {record.key: record.value for record in environment.read_records(settings.changelog_topic)}[
        b"deleted"
    ] is None

    for _ in range(2):
        environment.redis.flushall()
        environment.send_utterances(make_utterances("deleted", "retained"))
        environment.wait_until_committed()
    labels = environment.wait_for_labels(7)
    assert select_field(labels, "deleted", "turn") == [0, 1, 0, 1]
    assert select_field(labels, "retained", "turn") == [0, 1, 2]


def test_waiting_records_with_a_fast_clock_stay_forgotten_through_rekeying_and_reset(environment):
    environment.configure(rekey=True, partitions=1)
    labels_topic = environment.settings.labels_topic
    environment.send_with_key(make_utterances("deleted"), None, timestamp_ms=get_time_ms() + FAST_CLOCK_MS)
    environment.send_with_key(make_utterances("deleted", "retained"), None)
    assert "not deleted yet" in forget_conversation(environment, "deleted")
    worker = environment.start_worker()
    environment.wait_for_labels(1)
    environment.stop_worker(worker)
    environment.run_cli("reset", "--to", "earliest")
    environment.start_worker()
    environment.wait_until(lambda: environment.read_keys(labels_topic).count(b"retained") == 2)
    assert b"deleted" not in environment.read_keys(labels_topic)


def test_request_is_applied_after_the_control_topic_is_recreated(environment):
    environment.configure(partitions=1)
    environment.start_worker()
    environment.send_utterances(make_utterances("first", "second"))
    environment.wait_for_labels(2)
    forget_conversation(environment, "first")
    environment.call_admin(lambda admin: admin.delete_topics([environment.settings.control_topic]))
    assert "holds no state" in forget_conversation(environment, "second")
    environment.send_utterances(make_utterances("second"))
    assert select_field(environment.wait_for_labels(3), "second", "turn") == [0, 0]
