"""Quix Streams, in two modes.

`keyed` uses its state store, RocksDB with a changelog, which is available only to a per-record function.
`batched` labels a whole checkpoint in a sink, with state in Redis. A crash then repeats turns.
"""

import sys

import redis
from quixstreams import Application, message_context
from quixstreams.sinks import BatchingSink

from tests.benchmarks.alternatives.common import CONSUMER_CONFIG, PRODUCER_CONFIG, label_values, settings

is_batched = sys.argv[1] == "batched"
app = Application(
    settings.broker,
    consumer_group=settings.group,
    auto_offset_reset="earliest",
    commit_every=settings.batch_records if is_batched else 0,
    commit_interval=0.2 if is_batched else 5,
    consumer_extra_config=CONSUMER_CONFIG,
    producer_extra_config=PRODUCER_CONFIG,
    loglevel="WARNING",
)
stream = app.dataframe(app.topic(settings.input_topic, value_deserializer="bytes"))
producer = app.get_producer()


def label_record(value, key, timestamp, headers, state):
    conversation_id = key.decode()
    stored_state = state.get_bytes("state")
    context = message_context()
    states = {conversation_id: stored_state} if stored_state else {}
    new_states = label_values({f"{context.partition}:{context.offset}": value}, states, producer)
    state.set_bytes("state", new_states[conversation_id])


class LabellingSink(BatchingSink):
    client = redis.Redis.from_url(settings.redis_url)

    def write(self, batch):
        items = list(batch)
        hash_key = f"{settings.group}:{batch.partition}"
        conversation_ids = list({item.key.decode() for item in items})
        stored_states = zip(conversation_ids, self.client.hmget(hash_key, conversation_ids), strict=True)
        states = {conversation_id: state for conversation_id, state in stored_states if state}
        values = {f"{batch.partition}:{item.offset}": item.value for item in items}
        self.client.hset(hash_key, mapping=label_values(values, states, producer))
        producer.flush()


if is_batched:
    stream.sink(LabellingSink())
else:
    stream.update(label_record, stateful=True, metadata=True)
app.run()
