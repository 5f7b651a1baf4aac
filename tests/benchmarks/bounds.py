"""Measure memory with many open conversations, and failover time: python -m tests.benchmarks.bounds FILE."""

import signal
import time
import uuid

import click
import psutil

from models.inference.state import MAX_RECENT_IDS
from tests.benchmarks import harness

FULL_STATE_COUNT = 5000


def get_redis_bytes(environment):
    return sum(environment.redis.memory_usage(key, samples=0) for key in environment.redis.scan_iter())


@click.command()
@click.argument("file")
@click.option("--conversations", default=1_000_000)
def main(file, conversations):
    turns = [{"speaker": each["speaker"], "text": each["text"]} for each in harness.generate_traffic(file, 10_000)]
    conversation_ids = [str(uuid.UUID(int=index)) for index in range(conversations)]
    with harness.run_servers() as servers, harness.open_environment(servers, session_seconds=10) as environment:
        environment.redis.config_set("appendonly", "no")
        # A state is largest once its list of recent utterance IDs is full.
        records = [
            {**turns[index], "conversation_id": conversation_id, "utterance_id": index}
            for conversation_id in conversation_ids[:FULL_STATE_COUNT]
            for index in range(MAX_RECENT_IDS)
        ]
        environment.send_utterances(records)
        worker = harness.start_pinned_worker(environment)
        harness.measure_drain(servers, environment, [worker], 0, len(records))
        time.sleep(2)
        print(f"Redis holds {get_redis_bytes(environment) / FULL_STATE_COUNT:.0f} bytes for each full conversation")

        environment.send_utterances(
            {**turns[index % 9973], "conversation_id": conversation_id, "utterance_id": "m"}
            for index, conversation_id in enumerate(conversation_ids)
        )
        total = len(records) + conversations
        harness.measure_drain(servers, environment, [worker], 0, total)
        state_bytes = get_redis_bytes(environment) / conversations
        megabytes = harness.get_memory_megabytes(psutil.Process(worker.pid))
        print(f"{conversations:,} open conversations: {state_bytes:.0f} bytes each in Redis; worker {megabytes:.0f} MB")

        successor = environment.start_worker()
        environment.wait_for_log("ready", successor)
        kill_time = time.monotonic()
        environment.stop_worker(worker, signal.SIGKILL)
        environment.send_utterances({**turns[0], "conversation_id": each} for each in conversation_ids[:100])
        environment.wait_until(lambda: harness.count_labels(environment) >= total + 100 and successor.poll() is None)
        print(f"after a SIGKILL, the other worker had labelled every partition in {time.monotonic() - kill_time:.1f} s")


if __name__ == "__main__":
    main()
