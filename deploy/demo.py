"""`make demo`: stream the sample conversations through Kafka, Redis and a worker, and print labels and summaries."""

import asyncio
import os
import secrets
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from itertools import chain
from pathlib import Path

import click
import orjson

from deploy.conda import LOCAL_DIRECTORY
from models.errors import TurnstreamError
from models.transcripts.reader import TranscriptReader
from stream_app.cli.common import convert_errors, run_async
from stream_app.cli.tail import stream_events
from stream_app.kafka.admin import ensure_topics
from stream_app.kafka.clients import DEFAULT_MAX_MESSAGE_BYTES, create_admin_client, create_producer, open_client
from stream_app.kafka.producer import ProducerRecord, produce_records
from stream_app.offline.writers import Event, create_renderer, write_lines
from stream_app.settings import ENV_PREFIX, Settings, load_settings
from stream_app.state.connection import open_redis
from stream_app.state.keys import build_group_pattern

DEMO_CHATS_PATH = Path(__file__).with_name("demo-chats.jsonl")
WORKER_LOG_PATH = LOCAL_DIRECTORY / "demo-worker.log"
UTTERANCE_INTERVAL_SECONDS = 0.15
EVENT_TIMEOUT_SECONDS = 90


def build_worker_variables() -> dict[str, str]:
    """Return an environment with a random group and topics. Of the user's settings, only the server addresses apply."""
    group = f"demo-{secrets.token_hex(3)}"
    server_settings = (f"{ENV_PREFIX}BROKER", f"{ENV_PREFIX}REDIS_URL")
    variables = {name: value for name, value in os.environ.items() if name in server_settings or ENV_PREFIX not in name}
    variables[f"{ENV_PREFIX}GROUP"] = group
    variables[f"{ENV_PREFIX}INCLUDE_TEXT"] = "true"
    for kind in ("INPUT", "LABELS", "SEGMENTS", "SUMMARIES", "DEAD_LETTER"):
        variables[f"{ENV_PREFIX}{kind}_TOPIC"] = f"{group}-{kind.lower()}"
    return variables


async def wait_for_events(batches: AsyncIterator[Sequence[Event]], worker: subprocess.Popen[bytes]) -> Sequence[Event]:
    """Return the next non-empty batch. Raise `TurnstreamError` on timeout or if `worker` exits."""
    deadline = time.monotonic() + EVENT_TIMEOUT_SECONDS
    while not (events := await anext(batches)):
        if worker.poll() is not None:
            raise TurnstreamError(f"the worker exited with code {worker.returncode}; see {WORKER_LOG_PATH}")
        if time.monotonic() > deadline:
            raise TurnstreamError(f"no event arrived within {EVENT_TIMEOUT_SECONDS} seconds; see {WORKER_LOG_PATH}")
    return events


async def stream_conversations(settings: Settings, worker: subprocess.Popen[bytes]) -> None:
    """Produce the sample utterances one at a time, and print the label of each."""
    renderer = create_renderer("table")
    write_lines([renderer.header])
    async with (
        aclosing(stream_events(settings, settings.labels_topic, from_start=True)) as label_batches,
        open_client(create_producer(settings, DEFAULT_MAX_MESSAGE_BYTES), settings) as producer,
    ):
        for record in chain.from_iterable(TranscriptReader(str(DEMO_CHATS_PATH))):
            key = record.utterance.conversation_id.encode()
            await produce_records(producer, [ProducerRecord(settings.input_topic, key, orjson.dumps(record.fields))])
            write_lines(renderer.render_lines(await wait_for_events(label_batches, worker)))
            await asyncio.sleep(UTTERANCE_INTERVAL_SECONDS)


async def print_summaries(settings: Settings, worker: subprocess.Popen[bytes]) -> None:
    """Print the summary of each sample conversation."""
    assert settings.summaries_topic
    remaining_count = sum(1 for batch in TranscriptReader(str(DEMO_CHATS_PATH)) for each in batch if each.utterance.end)
    renderer = create_renderer("summary_table")
    write_lines([b"\n", renderer.header])
    async with aclosing(stream_events(settings, settings.summaries_topic, from_start=True)) as batches:
        while remaining_count > 0:
            summaries = await wait_for_events(batches, worker)
            write_lines(renderer.render_lines(summaries))
            remaining_count -= len(summaries)


async def run_demo() -> None:
    """Start a worker, stream the conversations, then delete the demo's topics and Redis keys."""
    variables = build_worker_variables()
    settings = load_settings(variables)
    topics = [settings.input_topic, *settings.output_topics]
    async with open_client(create_admin_client(settings), settings) as admin, open_redis(settings) as redis:
        await ensure_topics(admin, topics, settings.partitions)
        with WORKER_LOG_PATH.open("wb") as log_file:
            command = [sys.executable, "-m", "faust", "-A", "stream_app.app", "worker"]
            worker = subprocess.Popen(command, env=variables, stdout=log_file, stderr=log_file)
        try:
            await stream_conversations(settings, worker)
            await print_summaries(settings, worker)
        finally:
            worker.terminate()
            worker.wait()
            await admin.delete_topics([*topics, settings.changelog_topic, settings.control_topic])
            async for key in redis.scan_iter(build_group_pattern(settings.group)):
                await redis.delete(key)


@click.command()
def main() -> None:
    """Label the sample conversations with a temporary worker."""
    with convert_errors():
        run_async(run_demo())
    click.echo("\nKafka and Redis are still running, ready for your own worker. `make stop` stops them.")


if __name__ == "__main__":
    main()
