"""The changelog's commit protocol, on an in-memory log."""

import asyncio
import random
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from stream_app.kafka.producer import ProducerRecord
from stream_app.pipeline.synchronization import is_redis_current
from stream_app.state.changelog import COMMIT_KEY, OUTBOX_CHUNK_BYTES, ChangelogWriter, join_outbox_chunks
from stream_app.state.changelog_reader import ChangelogTail
from stream_app.state.checkpoint import NO_COMMIT, Checkpoint, StateUpdate
from stream_app.state.outbox import decode_outbox
from stream_app.state.store import FencedError
from tests.unit.stream_app.fakes import make_record

RECORDS_PER_BATCH = 3


class FakeBatch(list):
    def append(self, *, timestamp, key, value):
        if len(self) == RECORDS_PER_BATCH:
            return False
        self.extend([(key, value)])
        return True

    def record_count(self):
        return len(self)


class FakeLog:
    """One partition and its producer. `before_append` runs before each batch is appended."""

    create_batch = FakeBatch

    def __init__(self):
        self.records = []
        self.before_append = lambda: None

    async def partitions_for(self, topic):
        return {0}

    async def send_batch(self, batch, topic, partition):
        self.before_append()
        metadata = SimpleNamespace(offset=len(self.records))
        for key, value in batch:
            self.add_record(key, value)
        return asyncio.sleep(0, metadata)

    def add_record(self, key, value):
        self.records.append(make_record(len(self.records), value, key))

    def open_writer(self, is_transactional=False):
        end_offset = None if is_transactional else len(self.records)
        return ChangelogWriter(
            TopicPartition("changelog", 0), "input", end_offset=end_offset, commit_offset=NO_COMMIT, outbox_keys=[]
        )

    def append_update(self, writer, batch_number, conversation_ids="", outbox=()):
        states = dict.fromkeys(conversation_ids, b"state")
        update = StateUpdate(Checkpoint(batch_number=batch_number), serialized_states=states, outbox=list(outbox))
        asyncio.run(writer.append_update(self, update, update.checkpoint, len(states)))

    def read_tail(self):
        tail = ChangelogTail(range(len(self.records)))
        tail.add_records(self.records)
        return tail


def test_previous_writer_cannot_commit_after_another_has_appended():
    log = FakeLog()
    previous_writer = log.open_writer()
    log.append_update(previous_writer, 1, "a")
    log.append_update(log.open_writer(), 2, "b")
    with pytest.raises(FencedError):
        log.append_update(previous_writer, 3, "c")
    tail = log.read_tail()
    assert log.records[-1].key == COMMIT_KEY
    assert tail.commit.checkpoint.batch_number == 2
    assert tail.uncommitted_keys == {b"c"}


@pytest.mark.parametrize("interrupted_offset", [1, 4, 7])
def test_update_of_several_batches_commits_only_if_contiguous(interrupted_offset):
    log = FakeLog()
    writer = log.open_writer()
    log.append_update(writer, 1)
    log.before_append = lambda: len(log.records) == interrupted_offset and log.add_record(b"other", b"state")
    with pytest.raises(FencedError):
        log.append_update(writer, 2, "abcdefg")
    tail = log.read_tail()
    assert (tail.commit.checkpoint.batch_number, tail.commit_offset) == (1, 0)
    assert {b"a", b"other"} <= tail.uncommitted_keys


def test_outbox_round_trips_in_chunks_that_the_next_update_deletes():
    log = FakeLog()
    writer = log.open_writer()
    outbox = [ProducerRecord("labels", b"c", random.Random(0).randbytes(2 * OUTBOX_CHUNK_BYTES))]
    log.append_update(writer, 1, outbox=outbox)
    values = {record.key: record.value for record in log.records}
    chunks = [values[key] for key in log.read_tail().commit.outbox_keys]
    assert len(chunks) == 3
    assert decode_outbox(join_outbox_chunks(chunks)) == outbox
    log.append_update(writer, 2)
    values = {record.key: record.value for record in log.records}
    assert [key for key, value in values.items() if value] == [COMMIT_KEY]


def test_transactional_update_is_valid_at_any_offset_and_has_no_outbox():
    log = FakeLog()
    writer = log.open_writer(is_transactional=True)
    log.add_record(b"aborted", b"state")
    log.append_update(writer, 1, "a", outbox=[ProducerRecord("labels", b"a", b"{}")])
    tail = log.read_tail()
    assert tail.commit_offset == writer.commit_offset == 2
    assert tail.commit.outbox_keys == []
    log.add_record(COMMIT_KEY, None)
    assert log.read_tail().commit is None


@pytest.mark.parametrize(
    ("stored", "is_current"),
    [
        (None, False),
        (Checkpoint(update_id=7, changelog_offset=10), True),
        (Checkpoint(update_id=8, changelog_offset=20), True),
        (Checkpoint(update_id=6, changelog_offset=5), False),
        (Checkpoint(update_id=9, changelog_offset=10), False),
        (Checkpoint(format_version=1), False),
    ],
    ids=["empty", "same update", "next update", "older update", "update that was never logged", "release 0.2"],
)
def test_redis_is_current_only_at_the_last_commit_or_its_successor(stored, is_current):
    commit = SimpleNamespace(checkpoint=Checkpoint(update_id=7, changelog_offset=10))
    assert is_redis_current(stored, commit, commit_offset=20) is is_current
