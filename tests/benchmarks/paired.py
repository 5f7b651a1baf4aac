"""Compare workers' CPU time while they share one core, so that a noisy host slows them all alike.

Usage: python -m tests.benchmarks.paired FILE CHECKOUT=MODEL CHECKOUT=MODEL...
"""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from deploy.servers import find_free_port
from tests.benchmarks import harness

UTTERANCE_COUNT = 150_000
WARM_UP_COUNT = 12_000
TIMEOUT_SECONDS = 600


class Counters(NamedTuple):
    label_count: int
    cpu_seconds: float


def read_counters(environment):
    [worker] = environment.workers
    return Counters(harness.count_labels(environment), harness.get_cpu_seconds(psutil.Process(worker.pid)))


@click.command()
@click.argument("file")
@click.argument("workers", nargs=-1, required=True)
def main(file, workers):
    records = harness.generate_traffic(file, UTTERANCE_COUNT)
    with harness.run_servers() as servers, ExitStack() as cleanup:
        environments = []
        for worker in workers:
            settings = {"model": worker.partition("=")[2], "http_port": find_free_port()}
            environment = cleanup.enter_context(harness.open_environment(servers, **settings))
            environment.timeout_seconds = TIMEOUT_SECONDS
            environment.send_utterances(records)
            environments.append(environment)
        for worker, environment in zip(workers, environments, strict=True):
            harness.start_pinned_worker(environment, checkout=Path(worker.partition("=")[0]).resolve())
        wait_until = environments[0].wait_until
        wait_until(lambda: min(map(harness.count_labels, environments)) >= WARM_UP_COUNT)
        initial_counters = list(map(read_counters, environments))
        wait_until(lambda: max(map(harness.count_labels, environments)) >= UTTERANCE_COUNT)
        final_counters = list(map(read_counters, environments))
    for worker, initial, final in zip(workers, initial_counters, final_counters, strict=True):
        microseconds = 1e6 * (final.cpu_seconds - initial.cpu_seconds) / (final.label_count - initial.label_count)
        print(f"{worker}: {microseconds:.1f} µs an utterance")


if __name__ == "__main__":
    main()
