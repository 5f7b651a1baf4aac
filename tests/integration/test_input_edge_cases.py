"""Compression codecs, transactions, rekeying, corrupt state and `reset`."""

import orjson

from deploy.servers import find_free_port
from stream_app import Labeler
from tests.support.assertions import assert_matches_reference_run
from tests.support.data import generate_conversations, index_by_turn, make_utterances, select_field


def send_aborted_then_committed(environment, records, codec):
    """Produce altered copies of `records` in an aborted transaction, then `records` in a committed one."""

    async def send_all(producer, batch):
        for record in batch:
            key = record["conversation_id"].encode()
            await producer.send(environment.settings.input_topic, orjson.dumps(record), key)
        await producer.flush()

    async def run_transactions(producer):
        await producer.begin_transaction()
        await send_all(producer, [{**record, "text": "Aborted", "utterance_id": None} for record in records])
        await producer.abort_transaction()
        async with producer.transaction():
            await send_all(producer, records)

    environment.run_with_producer(run_transactions, compression_type=codec, transactional_id=environment.settings.group)


def assert_worker_exits_then_reset(environment, expected_error):
    worker = environment.start_worker()
    assert worker.wait(60) == 1
    assert expected_error in environment.read_log(worker)
    assert "turnstream reset" in environment.read_log(worker)
    # `reset` fails until the broker has removed the worker from the group.
    environment.wait_until(
        lambda: environment.run_cli("reset", "--to", "2020-01-01T00:00Z", check=False).returncode == 0
    )


def test_every_codec_and_aborted_transactions(environment):
    records = generate_conversations(50)
    codecs = ("gzip", "snappy", "lz4", "zstd")
    environment.start_worker()
    for index, codec in enumerate(codecs):
        start = len(records) * index // len(codecs)
        stop = len(records) * (index + 1) // len(codecs)
        send_aborted_then_committed(environment, records[start:stop], codec)
    assert_matches_reference_run(environment, records, allow_duplicates=False)
    environment.wait_until_committed()


def test_corrupt_state_resets_only_its_conversation(environment):
    environment.configure(partitions=1, cache_conversations=1, http_port=find_free_port())
    environment.start_worker()
    environment.send_utterances(make_utterances("corrupt", "intact"))
    environment.wait_for_labels(2)
    [states_key] = environment.redis.keys("*:states")
    environment.redis.hset(states_key, "corrupt", b"\x01garbage that is long enough")
    environment.send_utterances(make_utterances("corrupt", "intact"))
    labels = environment.wait_for_labels(4)
    assert select_field(labels, "corrupt", "turn") == [0, 0]
    assert select_field(labels, "corrupt", "context_reset") == [False, True]
    assert select_field(labels, "intact", "turn") == [0, 1]
    assert select_field(labels, "intact", "context_reset") == [False, False]
    environment.wait_until(lambda: environment.get_metric("turnstream_corrupt_states_total") == 1)


def test_rekey_forwards_through_a_keyed_topic(environment):
    environment.configure(rekey=True)
    records = generate_conversations(40)
    environment.send_with_key(records, key=None, partition=2)
    environment.start_worker()
    assert_matches_reference_run(environment, records, allow_duplicates=False)


def test_recreated_topic_is_fatal_until_reset(environment):
    input_topic = environment.settings.input_topic
    records = generate_conversations(20)
    environment.send_utterances(records)
    worker = environment.start_worker()
    environment.wait_for_labels(len(records))
    assert b"stop every worker" in environment.run_cli("reset", "--to", "latest", check=False).stderr
    environment.stop_worker(worker)

    environment.run_cli("reset", "--to", "2020-01-01T00:00Z")
    worker = environment.start_worker()
    environment.wait_until(lambda: len(environment.read_records(environment.settings.labels_topic)) == 2 * len(records))
    environment.stop_worker(worker)

    environment.delete_topic(input_topic)
    new_records = generate_conversations(200, seed=1)
    environment.send_utterances(new_records)
    environment.redis.flushall()  # the changelog's checkpoint detects the recreated topic too
    assert_worker_exits_then_reset(environment, "recreated")
    environment.run_cli("reset", "--to", "earliest")
    environment.start_worker()
    new_labels = environment.wait_for_labels(len(records) + len(new_records))[len(records) :]
    assert index_by_turn(new_labels) == index_by_turn(Labeler().label(new_records))
