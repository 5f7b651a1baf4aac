"""Route each conversation to a queue by its topic, and alert on escalations: python route.py."""

import asyncio
import os
import sys
from collections.abc import Iterator
from typing import Any

import orjson
from aiokafka import AIOKafkaConsumer

QUEUES = {"billing": "finance", "refunds_and_returns": "finance", "delivery": "logistics"}
DEFAULT_QUEUE = "general"


def list_actions(label: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the actions for one label. A repeated delivery yields the same `event_id`, for the receiver to drop."""
    source = {"event_id": label["event_id"], "conversation_id": label["conversation_id"]}
    if label["segment_start"] and label["topic"] is not None:
        yield source | {"action": "route", "queue": QUEUES.get(label["topic"], DEFAULT_QUEUE)}
    if label["act"] == "escalation":
        yield source | {"action": "alert"}


async def consume_labels() -> None:
    """Print the actions for each new label."""
    topic = os.environ.get("TURNSTREAM_LABELS_TOPIC", "utterance-labels")
    broker = os.environ.get("TURNSTREAM_BROKER", "127.0.0.1:9092")
    async with AIOKafkaConsumer(topic, bootstrap_servers=broker, isolation_level="read_committed") as consumer:
        await consumer.seek_to_end()
        print("listening", file=sys.stderr, flush=True)
        async for record in consumer:
            for action in list_actions(orjson.loads(record.value)):
                print(orjson.dumps(action).decode(), flush=True)


asyncio.run(consume_labels())
