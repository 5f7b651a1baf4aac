"""Time to restore an emptied Redis from the changelog.

Usage: python -m tests.benchmarks.recovery FILE
"""

import time

import click
import psutil

from tests.benchmarks import harness


@click.command()
@click.argument("file")
@click.option("--conversations", "conversation_count", default=100_000)
@click.option("--repeats", "repeat_count", default=3)
def main(file, conversation_count, repeat_count):
    turns = [{"speaker": record["speaker"], "text": record["text"]} for record in harness.generate_traffic(file, 5000)]
    with harness.run_servers() as servers, harness.open_environment(servers) as environment:
        environment.timeout_seconds = 600
        worker = harness.start_pinned_worker(environment)
        processes = [psutil.Process(worker.pid), servers.broker.find_process(), servers.redis.find_process()]
        for turn_count in (1, 5):
            while harness.count_labels(environment) < turn_count * conversation_count:
                expected_count = harness.count_labels(environment) + conversation_count
                environment.send_utterances(
                    {"conversation_id": f"chat-{index}", **turns[index % len(turns)]}
                    for index in range(conversation_count)
                )
                environment.wait_until(lambda count=expected_count: harness.count_labels(environment) >= count)
            measurements = [measure_restore(environment, processes) for _ in range(repeat_count)]
            seconds, cpu_seconds = (harness.format_range(values, 1) for values in zip(*measurements, strict=True))
            print(f"{conversation_count:,} conversations of {turn_count} turns: {seconds} s, {cpu_seconds} CPU s")


def measure_restore(environment, processes):
    """Empty Redis. Return the seconds until the worker is ready again, and the CPU seconds of `processes`."""
    time.sleep(2)  # for the offset commit
    ready_count = environment.read_log().count('"ready"')
    start_cpu_seconds = sum(map(harness.get_cpu_seconds, processes))
    start_time = time.monotonic()
    environment.redis.flushall(asynchronous=True)
    environment.wait_until(lambda: environment.read_log().count('"ready"') > ready_count)
    return time.monotonic() - start_time, sum(map(harness.get_cpu_seconds, processes)) - start_cpu_seconds


if __name__ == "__main__":
    main()
