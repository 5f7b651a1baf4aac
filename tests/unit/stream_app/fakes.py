"""In-memory substitutes for Kafka records and the state store."""

from aiokafka import ConsumerRecord, TopicPartition

from stream_app.pipeline.partition import PartitionContext
from stream_app.state.checkpoint import Checkpoint

TOPIC = "utterances"


class FakeStateStore:
    def __init__(self, states=None):
        self.states = dict(states or {})
        self.outbox = []
        self.state_count = 0
        self.commit_error = None

    async def load_states(self, conversation_ids):
        return self.states

    async def scan_open_ids(self, cursor, count):
        return 0, list(self.states)

    async def commit_update(self, update, now_ms):
        if self.commit_error:
            raise self.commit_error
        self.states.update(update.serialized_states)
        self.outbox = update.outbox
        return update.checkpoint

    async def clear_outbox(self):
        self.outbox = []


def make_record(offset, value=b"", key=None, *, timestamp_ms=1000, headers=(), topic=TOPIC):
    return ConsumerRecord(
        topic=topic,
        partition=0,
        offset=offset,
        timestamp=timestamp_ms,
        timestamp_type=0,
        key=key,
        value=value,
        checksum=None,
        serialized_key_size=-1,
        serialized_value_size=-1,
        headers=headers,
    )


def make_partition(checkpoint=None, *, index=0, states=None):
    """Return an ASSIGNED partition whose `checkpoint` is stored, delivered and committed."""
    checkpoint = checkpoint or Checkpoint()
    partition = PartitionContext(TopicPartition(TOPIC, index), FakeStateStore(states))
    partition.restore(stored=checkpoint, delivered=checkpoint, committed=checkpoint, partition_count=1)
    return partition
