"""`turnstream tail`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import orjson

from stream_app.kafka.admin import ensure_topics
from stream_app.kafka.clients import create_admin_client, create_consumer, open_client
from stream_app.offline.writers import Event, create_renderer, write_lines
from stream_app.settings import Settings


async def stream_events(settings: Settings, topic: str, from_start: bool) -> AsyncGenerator[list[Event]]:
    """Yield the events of each poll of `topic`, without joining a consumer group.

    The first list is empty, and signals that the start offsets are resolved.
    """
    async with open_client(create_admin_client(settings), settings) as admin:
        await ensure_topics(admin, [topic], settings.partitions)
    consumer = create_consumer(settings, auto_offset_reset="earliest" if from_start else "latest")
    consumer.subscribe([topic])
    async with open_client(consumer, settings):
        for topic_partition in consumer.assignment():
            await consumer.position(topic_partition)
        yield []
        while True:
            fetched = await consumer.getmany(timeout_ms=1000)
            yield [orjson.loads(record.value) for records in fetched.values() for record in records if record.value]


async def tail_topic(
    settings: Settings, topic: str, output_format: str, *, from_start: bool, max_count: int | None
) -> None:
    """Print the events of `topic`: `max_count` of them, or until interrupted if it is None."""
    renderer = create_renderer(output_format)
    write_lines([renderer.header])
    remaining_count = max_count
    async with aclosing(stream_events(settings, topic, from_start)) as batches:
        async for events in batches:
            write_lines(renderer.render_lines(events[:remaining_count]))
            if remaining_count is not None:
                remaining_count -= len(events)
                if remaining_count <= 0:
                    return
