"""Shared benchmark setup: servers and a worker pinned to separate cores, generated traffic and measurements."""

import os
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import psutil
from aiokafka import TopicPartition

from deploy.servers import KafkaServer, RedisServer, find_free_port
from models.transcripts.reader import TranscriptReader
from stream_app.kafka.clients import create_consumer
from tests.support.commands import BIN_DIRECTORY
from tests.support.data import REPOSITORY_ROOT, interleave_conversations
from tests.support.environment import IntegrationEnvironment

CORES = sorted(os.sched_getaffinity(0))
*SERVER_CORES, WORKER_CORE = CORES
# Unlike the tests' broker, this one keeps the optimizing compiler, as in production.
BROKER_JVM_OPTIONS = ["-Xms1g", "-XX:+UseSerialGC", "-Xmn600m"]

add_baseline_option = click.option(
    "--baseline",
    "baselines",
    multiple=True,
    type=click.Path(exists=True, resolve_path=True),
    help="Another checkout, to compare.",
)


class BenchmarkOptions(NamedTuple):
    input_path: str
    scale: float
    repeat_count: int
    is_selected: Callable[[str], object]
    extra_models: tuple[str, ...]
    extra_inputs: tuple[str, ...]
    checkouts: dict[str, Path]  # the source trees to compare, by name; the first is this one


class Servers(NamedTuple):
    broker: KafkaServer
    redis: RedisServer
    directory: Path


class Throughput(NamedTuple):
    """Utterances a second, the cost of one utterance, and the workers' final resident memory."""

    rate: int
    worker_microseconds: float
    broker_microseconds: float
    redis_microseconds: float
    redis_input_bytes: float
    worker_megabytes: int


@contextmanager
def run_servers(pinned=True):
    os.sched_setaffinity(0, SERVER_CORES if pinned and SERVER_CORES else CORES)
    with tempfile.TemporaryDirectory() as directory_name, ExitStack() as cleanup:
        cleanup.callback(os.sched_setaffinity, 0, CORES)
        directory = Path(directory_name)
        broker = KafkaServer(directory / "kafka", find_free_port(), find_free_port())
        broker.java_options = BROKER_JVM_OPTIONS
        redis = RedisServer(directory / "redis", find_free_port())
        for server in (broker, redis):
            server.start()
            cleanup.callback(server.stop)
        yield Servers(broker, redis, directory)


def create_directory(servers):
    return Path(tempfile.mkdtemp(dir=servers.directory))


@contextmanager
def open_environment(servers, **settings):
    environment = IntegrationEnvironment(servers.broker, servers.redis, create_directory(servers), **settings)
    try:
        environment.create_topics()
        yield environment
    finally:
        environment.kill_workers()
        environment.redis.flushall()
        environment.close()


def build_faust_command(app="stream_app.app"):
    return [BIN_DIRECTORY / "faust", "-A", app, "worker"]


def list_checkouts(baselines):
    """Return this source tree and the directories `baselines`, by name."""
    return {"turnstream": REPOSITORY_ROOT} | {Path(path).name: Path(path) for path in baselines}


def build_python_path(checkout):
    return os.pathsep.join(filter(None, [str(checkout), os.environ.get("PYTHONPATH")]))


def start_pinned_worker(environment, command=None, checkout=REPOSITORY_ROOT):
    pinned_command = ["taskset", "-c", str(WORKER_CORE), *(command or build_faust_command())]
    return environment.start_process(pinned_command, PYTHONPATH=build_python_path(checkout))


def get_cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def get_memory_megabytes(process):
    """Return the resident memory of `process` and its children."""
    with suppress(psutil.Error):
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 1e6
    return 0


def generate_traffic(path, utterance_count, max_concurrent=1000):
    """Interleave the conversations in `path`, repeated under new IDs until there are `utterance_count` records."""
    conversations = defaultdict(list)
    for batch in TranscriptReader(str(path)):
        for utterance in (record.utterance for record in batch):
            conversations[utterance.conversation_id].append({"speaker": utterance.speaker, "text": utterance.text})
    copies = []
    total = 0
    for copy_index in count():
        for conversation_id, turns in conversations.items():
            copies.append([{"conversation_id": f"{conversation_id}-{copy_index}", **turn} for turn in turns])
            copies[-1][-1]["end"] = True
            total += len(turns)
            if total >= utterance_count:
                return list(islice(interleave_conversations(copies, random.Random(0), max_concurrent), utterance_count))
    raise AssertionError


def count_labels(environment):
    """Return the sum of the label topic's end offsets. A transaction marker counts as one label."""
    settings = environment.settings

    async def sum_end_offsets():
        if "offsets" not in environment.consumers:
            environment.consumers["offsets"] = create_consumer(settings)
            await environment.consumers["offsets"].start()
        partitions = [TopicPartition(settings.labels_topic, index) for index in range(settings.partitions)]
        return sum((await environment.consumers["offsets"].end_offsets(partitions)).values())

    return environment.run_coroutine(sum_end_offsets())


def measure_drain(servers, environment, workers, initial_count, label_count):
    """Wait for `label_count` new labels. Timing starts after the first tenth, which excludes start-up."""
    worker_processes = [psutil.Process(worker.pid) for worker in workers]
    process_groups = [worker_processes, [servers.broker.find_process()], [servers.redis.find_process()]]

    def read_counters_at(target_count):
        while (current_count := count_labels(environment) - initial_count) < target_count:
            assert all(worker.poll() is None for worker in workers), environment.read_log()
            time.sleep(0.02)
        cpu_microseconds = (sum(map(get_cpu_seconds, processes)) * 1e6 for processes in process_groups)
        redis_bytes = environment.redis.info("stats")["total_net_input_bytes"]
        return current_count, time.monotonic(), *cpu_microseconds, redis_bytes

    first = read_counters_at(label_count / 10)
    last = read_counters_at(label_count)
    measured_count, seconds, *costs = (stop - start for start, stop in zip(first, last, strict=True))
    unit_costs = [round(cost / max(1, measured_count), 1) for cost in costs]
    megabytes = round(sum(map(get_memory_megabytes, worker_processes)))
    return Throughput(round(measured_count / seconds), *unit_costs, megabytes)


def format_range(values, digits=0):
    """Return the median, followed by the minimum and the maximum."""
    middle, minimum, maximum = (f"{value:,.{digits}f}" for value in (median(values), min(values), max(values)))
    return middle if minimum == maximum else f"{middle} ({minimum} to {maximum})"
