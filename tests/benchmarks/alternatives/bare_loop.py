"""The ceiling: a confluent-kafka loop around the engine, with state in memory and no delivery guarantee."""

from confluent_kafka import Consumer, Producer

from tests.benchmarks.alternatives.common import CONSUMER_CONFIG, PRODUCER_CONFIG, label_values, settings

POLL_TIMEOUT_SECONDS = 0.05

connection = {"bootstrap.servers": settings.broker}
consumer = Consumer(connection | CONSUMER_CONFIG | {"group.id": settings.group, "auto.offset.reset": "earliest"})
consumer.subscribe([settings.input_topic])
producer = Producer(connection | PRODUCER_CONFIG)
states = {}
while True:
    messages = consumer.consume(settings.batch_records, POLL_TIMEOUT_SECONDS)
    values = {f"{message.partition()}:{message.offset()}": message.value() for message in messages}
    states.update(label_values(values, states, producer))
    producer.poll(0)
