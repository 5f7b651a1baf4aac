"""A constant-rate load generator. Latency runs from an utterance's scheduled time until its label is consumed.

It uses librdkafka, because a generator in pure Python would take the core that the broker needs.
"""

import gc
import threading
import time
from typing import NamedTuple

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from models.records.events import encode_json


class Latencies(NamedTuple):
    """For each record, in seconds. Scheduled times are on the `time.monotonic` clock."""

    scheduled_times: np.ndarray
    seconds: np.ndarray


def run_constant_load(settings, records, rate):
    values = [encode_json({**record, "timestamp": index}) for index, record in enumerate(records)]
    keys = [record["conversation_id"].encode() for record in records]
    connection = {"bootstrap.servers": settings.broker, "socket.nagle.disable": True}
    producer = Producer(connection | {"linger.ms": 0, "partitioner": "murmur2", "enable.idempotence": True})
    consumer = Consumer(connection | {"group.id": "load", "enable.auto.commit": False})
    consumer.assign([TopicPartition(settings.labels_topic, i, OFFSET_BEGINNING) for i in range(settings.partitions)])
    producer.list_topics(settings.input_topic)
    consumer.poll(1)
    gc.disable()  # a collection here would be counted as the worker's latency
    tick_seconds = max(0.001, rate * 3e-7)  # records scheduled within one tick are sent together; their wait counts
    start_time = time.monotonic()

    def send_records():
        sent_count = 0
        while sent_count < len(values):
            due_count = min(len(values), int((time.monotonic() - start_time) * rate) + 1)
            for index in range(sent_count, due_count):
                producer.produce(settings.input_topic, values[index], keys[index])
            producer.poll(0)
            sent_count = due_count
            time.sleep(tick_seconds - (time.monotonic() - start_time) % tick_seconds)

    sender = threading.Thread(target=send_records)
    sender.start()
    received = []
    while len(received) < len(values):
        first_message = consumer.poll(30)
        assert first_message, f"{len(values) - len(received)} labels were not received"
        messages = [first_message, *consumer.consume(1000, 0)]
        now = time.monotonic()
        received += ((message.value(), now) for message in messages)
    sender.join()
    producer.flush()
    consumer.close()
    gc.enable()
    arrival_times = {orjson.loads(value)["timestamp"]: arrival_time for value, arrival_time in received}
    scheduled_times = start_time + np.arange(len(values)) / rate
    return Latencies(
        scheduled_times, np.array([arrival_times[index] for index in range(len(values))]) - scheduled_times
    )
