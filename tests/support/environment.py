"""An isolated consumer group, topics and worker processes on real Kafka and Redis servers."""

import asyncio
import os
import secrets
import signal
import subprocess
import urllib.error
import urllib.request
from functools import partial
from math import inf
from typing import NamedTuple

import orjson
import redis
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError
from prometheus_client.parser import text_string_to_metric_families

from deploy.servers import HOST
from models.records.events import encode_json
from stream_app.kafka.admin import ensure_topics, list_partitions, topic_exists
from stream_app.kafka.clients import (
    build_connection_options,
    create_admin_client,
    create_consumer,
    create_producer,
    open_client,
)
from stream_app.kafka.log_reader import open_log_reader
from stream_app.kafka.producer import ProducerRecord, produce_records
from stream_app.settings import ENV_PREFIX, load_settings
from tests.support.commands import BIN_DIRECTORY, run_command, wait_until

PRODUCER_BATCH_BYTES = 1 << 16
# A smaller fetch means that the consumer has caught up, so it does not wait for another one.
MIN_BACKLOG_FETCH_RECORDS = 100
MAX_TRAILING_MARKERS = 20  # transaction markers after a partition's last record


class RawRecord(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes], ...] = ()


class HttpResponse(NamedTuple):
    status: int | None  # None if the connection failed
    body: str


class ProbeStatuses(NamedTuple):
    liveness: int | None
    readiness: int | None


def build_setting_variables(**settings):
    """Return the environment variables that set `settings`."""
    return {ENV_PREFIX + name.upper(): str(value) for name, value in settings.items()}


class IntegrationEnvironment:
    """Start workers, send them input and read their output.

    Attributes:
        directory: Working directory of the workers, which also holds their logs.
        settings: The `Settings` of the workers.
        setting_variables: The environment variables that encode `settings`.
        variables: The complete environment of the child processes.
        workers: Every process started so far, including those that have exited.
        consumers: Open Kafka consumers by topic. `close` stops them.
        timeout_seconds: Timeout of the `wait_*` methods.
    """

    def __init__(self, broker, redis_server, directory, **settings):
        self.directory = directory
        self.setting_variables = {}
        self.workers = []
        self.consumers = {}
        self.timeout_seconds = 60
        self.redis = redis.Redis.from_url(redis_server.url)
        self._loop = asyncio.new_event_loop()
        self._records_by_topic = {}
        group = f"t{secrets.token_hex(4)}"
        topics = {f"{kind}_topic": f"{group}-{kind}" for kind in ("input", "labels", "segments", "dead_letter")}
        self.configure(broker=broker.address, redis_url=redis_server.url, group=group, session_seconds=3, **topics)
        self.configure(**settings)

    def configure(self, **settings):
        """Override `settings` for the processes that are started later."""
        self.setting_variables |= build_setting_variables(**settings)
        self.settings = load_settings(self.setting_variables)
        inherited = {name: value for name, value in os.environ.items() if ENV_PREFIX not in name}
        self.variables = inherited | self.setting_variables

    def close(self):
        self.kill_workers()
        for consumer in self.consumers.values():
            self.run_coroutine(consumer.stop())
        self._loop.close()
        self.redis.close()

    def wait_until(self, condition):
        """Return the first truthy result of `condition()`. On timeout, fail with the end of the workers' logs."""
        return wait_until(condition, self.timeout_seconds, lambda: self.read_log()[-6000:])

    # Processes

    def run_cli(self, *args, variables=None, **options):
        """Run `turnstream` with `args` and any additional environment `variables`."""
        variables = self.variables | (variables or {})
        return run_command("turnstream", *args, env=variables, stdin=subprocess.DEVNULL, **options)

    def start_worker(self, app="stream_app.app", **variables):
        return self.start_process([BIN_DIRECTORY / "faust", "-A", app, "worker"], **variables)

    def start_process(self, command, **variables):
        """Start `command` as a worker, and return its `Popen` with an added `log_path` attribute."""
        log_path = self.directory / f"worker-{len(self.workers)}.log"
        with log_path.open("wb") as log_file:
            worker = subprocess.Popen(
                command, env=self.variables | variables, cwd=self.directory, stdout=log_file, stderr=log_file
            )
        worker.log_path = log_path
        self.workers.append(worker)
        return worker

    def stop_worker(self, worker, signal_number=signal.SIGTERM):
        """Signal `worker`, and return its exit code."""
        worker.send_signal(signal_number)
        return worker.wait(30)

    def kill_workers(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def read_log(self, worker=None):
        """Return the log of `worker`, or the concatenated logs of all workers."""
        workers = [worker] if worker else self.workers
        return "".join(process.log_path.read_text() for process in workers)

    def wait_for_log(self, text, worker=None):
        """Wait until `text` is logged. Fail immediately if `worker` exits without logging it."""
        self.wait_until(lambda: text in self.read_log(worker) or (worker and worker.poll() is not None))
        log = self.read_log(worker)
        assert text in log, f"the worker exited with code {worker.returncode} before logging {text!r}. {log}"

    # HTTP endpoints

    def http_get(self, path):
        try:
            with urllib.request.urlopen(f"http://{HOST}:{self.settings.http_port}/{path}") as response:
                return HttpResponse(response.status, response.read().decode())
        except urllib.error.HTTPError as error:
            return HttpResponse(error.code, error.read().decode())
        except OSError:
            return HttpResponse(None, "")

    def get_probe_statuses(self):
        return ProbeStatuses(self.http_get("healthz").status, self.http_get("readyz").status)

    def get_metric(self, name, **labels):
        """Return the sum of the samples of metric `name` that have all of `labels`."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.http_get("metrics").body)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    # Kafka

    def run_coroutine(self, coroutine):
        return self._loop.run_until_complete(coroutine)

    def call_admin(self, operation):
        """Return the awaited result of `operation(admin)` for a connected admin client."""

        async def run_operation():
            async with open_client(create_admin_client(self.settings), self.settings) as admin:
                return await operation(admin)

        return self.run_coroutine(run_operation())

    def create_topics(self):
        topics = [self.settings.input_topic, *self.settings.written_topics]
        self.call_admin(lambda admin: ensure_topics(admin, topics, self.settings.partitions))

    def send_utterances(self, records):
        """Produce the dicts in `records` to the input topic, keyed by conversation ID."""
        self.send_records(RawRecord(str(record["conversation_id"]).encode(), encode_json(record)) for record in records)

    def send_records(self, records):
        """Produce `records`, each a `RawRecord` or a (key, value) tuple, to the input topic."""
        producer_records = [ProducerRecord(self.settings.input_topic, *record) for record in records]

        async def produce_all():
            async with open_client(create_producer(self.settings, PRODUCER_BATCH_BYTES), self.settings) as producer:
                await produce_records(producer, producer_records)

        self.create_topics()
        self.run_coroutine(produce_all())

    def run_with_producer(self, scenario, **producer_options):
        """Await `scenario(producer)` with a plain aiokafka producer, as an upstream application would use."""

        async def run_scenario():
            producer = AIOKafkaProducer(**build_connection_options(self.settings), **producer_options)
            async with open_client(producer, self.settings):
                await scenario(producer)

        self.create_topics()
        self.run_coroutine(run_scenario())

    def send_with_key(self, records, key, partition=None, timestamp_ms=None):
        """Produce the dicts in `records` to the input topic with the given `key`, instead of their conversation IDs."""

        async def send_all(producer):
            for record in records:
                await producer.send(self.settings.input_topic, encode_json(record), key, partition, timestamp_ms)
            await producer.flush()

        self.run_with_producer(send_all)

    def delete_topic(self, topic):
        self.call_admin(lambda admin: admin.delete_topics([topic]))
        self.wait_until(lambda: not self.call_admin(lambda admin: topic_exists(admin, topic)))

    def read_records(self, topic):
        """Return all records that a `read_committed` consumer has received from `topic` so far."""
        if topic not in self.consumers:
            self.create_topics()
            self.run_coroutine(self._start_consumer(topic))
        self.run_coroutine(self._drain_consumer(topic))
        return self._records_by_topic[topic]

    def read_keys(self, topic):
        return [record.key for record in self.read_records(topic)]

    async def _start_consumer(self, topic):
        consumer = create_consumer(self.settings, auto_offset_reset="earliest", fetch_max_wait_ms=50)
        consumer.subscribe([topic])
        await consumer.start()
        self.consumers[topic] = consumer
        self._records_by_topic[topic] = []

    async def _drain_consumer(self, topic):
        while True:
            records_by_partition = await self.consumers[topic].getmany(timeout_ms=100)
            fetched = [record for records in records_by_partition.values() for record in records]
            self._records_by_topic[topic] += fetched
            if len(fetched) < MIN_BACKLOG_FETCH_RECORDS:
                return

    def count_partitions(self, topic):
        return len(self.call_admin(lambda admin: list_partitions(admin, topic)))

    def read_offsets(self, topic):
        """Return the offsets of the records that `topic` currently retains."""
        return [record.offset for record in self._read_last_records(topic, inf)]

    def _read_last_records(self, topic, offset_count):
        """Return the records among the last `offset_count` offsets of each partition."""

        async def read_records(admin):
            async with open_log_reader(self.settings, "read_committed") as reader:
                offset_ranges = await reader.get_offset_ranges(await list_partitions(admin, topic))
                last_ranges = {
                    topic_partition: range(max(offsets.start, offsets.stop - offset_count), offsets.stop)
                    for topic_partition, offsets in offset_ranges.items()
                }
                return [record async for _, records in reader.read_ranges(last_ranges) for record in records]

        return self.call_admin(read_records)

    def wait_for_events(self, topic, min_count):
        """Wait for `min_count` distinct events on `topic`, and return the first delivery of every event received."""
        events_by_id = {}

        def has_enough_events():
            records = self.read_records(topic)
            if len(records) < min_count:
                return False
            for record in records:
                event = orjson.loads(record.value)
                events_by_id.setdefault(event["event_id"], event)
            return len(events_by_id) >= min_count

        self.wait_until(has_enough_events)
        return list(events_by_id.values())

    def wait_for_labels(self, min_count):
        return self.wait_for_events(self.settings.labels_topic, min_count)

    def wait_for_segments(self, min_count):
        return self.wait_for_events(self.settings.segments_topic, min_count)

    def wait_for_dead_letters(self, min_count):
        return self.wait_for_events(self.settings.dead_letter_topic, min_count)

    def wait_until_committed(self):
        """Wait until the group has committed the offsets of all input records, and of their rekeyed copies."""
        for topic in self.settings.read_topics:
            last_offsets = {
                TopicPartition(topic, record.partition): record.offset
                for record in self._read_last_records(topic, MAX_TRAILING_MARKERS + 1)
            }
            self.wait_until(partial(self._is_committed, last_offsets))

    def _is_committed(self, last_offsets):
        try:
            commits = self.call_admin(
                lambda admin: admin.list_consumer_group_offsets(self.settings.group, None, list(last_offsets))
            )
        except KafkaError:  # the group coordinator is starting
            return False
        return all(key in commits and commits[key].offset > offset for key, offset in last_offsets.items())
