"""The pipeline's stages, without servers."""

import asyncio
from base64 import b64decode
from contextlib import nullcontext
from unittest.mock import AsyncMock, Mock

import orjson
import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaConnectionError

from models.inference.state import ConversationState, serialize_state
from models.records.utterance import MAX_PASSTHROUGH_BYTES, Utterance
from stream_app.kafka.clients import MIN_MESSAGE_BYTES
from stream_app.kafka.producer import ProducerRecord, estimate_record_size
from stream_app.pipeline.committer import BatchCommitter
from stream_app.pipeline.deserializer import RecordDeserializer
from stream_app.pipeline.expiration import ExpirationScanner
from stream_app.pipeline.in_flight import InFlightCommit
from stream_app.pipeline.serializer import EventSerializer
from stream_app.settings import Settings
from stream_app.state.checkpoint import Checkpoint, StateUpdate
from stream_app.state.store import FencedError
from tests.unit.stream_app.fakes import TOPIC, make_partition, make_record

NEXT_CHECKPOINT = Checkpoint(offset=5, batch_number=1)
OUTBOX = [ProducerRecord("labels", b"c", b"{}")]


def encode_utterance(conversation_id, text="hello"):
    return orjson.dumps({"conversation_id": conversation_id, "text": text})


def deserialize_records(records):
    return asyncio.run(RecordDeserializer(Settings()).deserialize_batch(records))


def list_rejections(rejected_records):
    return [(rejected.record.offset, rejected.error.reason) for rejected in rejected_records]


def make_serializer(**settings):
    return EventSerializer(Settings(**settings), lambda: MIN_MESSAGE_BYTES)


def make_running_partition(index=0):
    partition = make_partition(index=index)
    partition.start_running()
    return partition


@pytest.fixture
def consumer():
    return AsyncMock()


@pytest.fixture
def producers():
    return AsyncMock(is_transactional=Mock(return_value=False), use_producer=lambda _: nullcontext())


def test_deserializer_separates_utterances_rejections_and_key_mismatches():
    batch = deserialize_records(
        [
            make_record(0, encode_utterance("a"), b"a", timestamp_ms=-1),
            make_record(1, None, b"a"),
            make_record(2, b"{", b"a"),
            make_record(3, encode_utterance("b"), b"customer"),
            make_record(4, b"\0\0\0\0\1{}", b"a"),
        ]
    )
    assert [(utterance.offset, utterance.record_timestamp_ms) for utterance in batch.utterances] == [(0, 0), (3, 1000)]
    assert list_rejections(batch.rejected_records) == [(2, "not_json"), (4, "not_json")]
    assert "TURNSTREAM_SCHEMA_REGISTRY" in str(batch.rejected_records[1].error)
    assert [mismatch.record.offset for mismatch in batch.key_mismatches] == [3]


def test_label_text_is_null_if_record_exceeds_size_limit():
    utterances = [Utterance("0", "a", text) for text in ("short", "x" * MIN_MESSAGE_BYTES, "duplicate")]
    records = make_serializer(include_text=True).serialize_labels(utterances, [{"turn": 0}, {"turn": 1}, None])
    assert [orjson.loads(record.value) for record in records] == [
        {"turn": 0, "text": "short"},
        {"turn": 1, "text": None},
    ]


@pytest.mark.parametrize(
    ("value", "key", "headers", "is_truncated"),
    [
        (b"{", b"a", [("trace", b"1")], False),
        (b"{" * 2 * MIN_MESSAGE_BYTES, b"a", [], True),
        (b"{", b"a" * MIN_MESSAGE_BYTES, [], True),
        (b"{", None, [("trace", b"1" * MAX_PASSTHROUGH_BYTES)], True),
    ],
    ids=["complete", "large value", "large key", "large headers"],
)
def test_dead_letter_fits_size_limit(value, key, headers, is_truncated):
    [rejected] = deserialize_records([make_record(0, value, key)]).rejected_records
    record = make_serializer().serialize_dead_letter(rejected, headers)
    dead_letter = orjson.loads(record.value)
    assert estimate_record_size(record) <= MIN_MESSAGE_BYTES
    assert dead_letter["truncated"] is is_truncated
    assert b64decode(dead_letter["value_base64"]).startswith(value[:100])
    assert list(record.headers) == ([] if is_truncated else headers)


def test_rekeying_sets_conversation_key_and_rejects_oversized_record():
    records = [make_record(0, encode_utterance("a")), make_record(1, encode_utterance("b", "x" * MIN_MESSAGE_BYTES))]
    rekeyed = make_serializer(rekey=True).rekey_records(records, deserialize_records(records).utterances)
    origin_headers = (("turnstream-origin", b"utterances:0:0:1000"),)
    assert rekeyed.records == [ProducerRecord("turnstream-keyed", b"a", records[0].value, origin_headers)]
    assert list_rejections(rekeyed.rejected_records) == [(1, "too_large")]


def test_idle_scan_waits_for_watermark_and_uses_its_time(consumer):
    partition = make_partition(states={"idle": serialize_state(ConversationState(version="v1", last_offset=7))})
    partition.start_running()
    partition.store.find_idle_ids = AsyncMock(return_value=["idle"])
    partition.store.find_expired_ids = AsyncMock(return_value=["expired"])
    consumer.get_end_offsets.return_value = {partition.topic_partition: 20}
    scanner = ExpirationScanner(
        Settings(idle_seconds=10),
        redis=None,
        consumer=consumer,
        uncommitted_reader=consumer,
        serializer=make_serializer(),
    )

    consumer.get_position.return_value = 19
    assert asyncio.run(scanner.scan_partitions([partition], now_ms=50_000)) == {}
    consumer.get_position.return_value = 20
    update = asyncio.run(scanner.scan_partitions([partition], now_ms=90_000))[partition]
    assert partition.store.find_idle_ids.call_args.args[0] == 40_000
    assert update.conversations["idle"].version == ""
    assert update.deleted_ids == ["expired"]
    assert update.checkpoint == Checkpoint(batch_number=1, idle_closed_offset=7)


def test_outbox_is_cleared_only_after_offset_commit(consumer, producers):
    partition = make_running_partition()
    committer = BatchCommitter(consumer, producers, AsyncMock())

    async def scenario():
        await committer.commit_updates({partition: StateUpdate(NEXT_CHECKPOINT, outbox=OUTBOX)})
        assert list(producers.produce_shared.call_args.args[0]) == OUTBOX
        await committer.clear_outboxes([partition])
        assert partition.store.outbox == OUTBOX
        await committer.commit_offsets([partition])
        assert consumer.commit_offsets.call_args.args[0][partition.topic_partition].offset == 5
        await committer.clear_outboxes([partition])
        assert partition.store.outbox == []

    asyncio.run(scenario())


@pytest.mark.parametrize("failed_step", ["produce", "other partition's Redis commit"])
def test_revocation_after_failed_commit_keeps_offset_and_outbox(consumer, producers, failed_step):
    partitions = [make_running_partition(0), make_running_partition(1)]
    committer = BatchCommitter(consumer, producers, AsyncMock())
    if failed_step == "produce":
        producers.produce_shared.side_effect = KafkaConnectionError()
    else:
        partitions[1].store.commit_error = FencedError()

    async def scenario():
        with pytest.raises((KafkaConnectionError, FencedError)):
            await committer.commit_updates(
                {partition: StateUpdate(NEXT_CHECKPOINT, outbox=OUTBOX) for partition in partitions}
            )
        await committer.commit_offsets(partitions)
        await committer.clear_outboxes(partitions)

    asyncio.run(scenario())
    consumer.commit_offsets.assert_not_called()
    assert partitions[0].store.outbox == OUTBOX


def test_no_event_is_delivered_unless_its_update_is_logged(consumer, producers):
    partition = make_running_partition()
    partition.open_changelog(AsyncMock(commit_offset=7, append_update=AsyncMock(side_effect=FencedError)))
    committer = BatchCommitter(consumer, producers, AsyncMock())
    with pytest.raises(FencedError):
        asyncio.run(committer.commit_updates({partition: StateUpdate(NEXT_CHECKPOINT, outbox=OUTBOX)}))
    assert partition.checkpoint.changelog_offset == 7
    producers.produce_shared.assert_not_called()


def test_replay_stores_state_without_delivery(consumer, producers):
    partition = make_partition()
    partition.start_replay(Checkpoint(offset=9, batch_number=3))
    producers.is_transactional.return_value = True
    asyncio.run(
        BatchCommitter(consumer, producers, AsyncMock()).commit_updates({partition: StateUpdate(NEXT_CHECKPOINT)})
    )
    assert partition.checkpoint.offset == NEXT_CHECKPOINT.offset
    assert partition.delivered_checkpoint == Checkpoint()
    producers.produce_transactional.assert_not_called()


def test_in_flight_commit_starts_on_release_and_raises_on_wait():
    topic_partition = TopicPartition(TOPIC, 0)
    commit = AsyncMock(side_effect=FencedError)

    async def scenario():
        in_flight = InFlightCommit()
        await in_flight.wait()
        in_flight.defer([topic_partition], commit)
        await asyncio.sleep(0)
        commit.assert_not_called()
        with pytest.raises(RuntimeError, match="previous result"):
            in_flight.defer([], commit)

        in_flight.release()
        await asyncio.sleep(0)
        commit.assert_called_once()
        assert in_flight.includes_partition(topic_partition)
        assert not in_flight.includes_partition(TopicPartition(TOPIC, 1))
        with pytest.raises(FencedError):
            await in_flight.wait()
        assert not in_flight.includes_partition(topic_partition)

    asyncio.run(scenario())
