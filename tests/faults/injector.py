"""Fault injection. Each fault ends with all servers available and the same number of running workers."""

import signal
import time

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from stream_app.kafka.clients import DEFAULT_MAX_MESSAGE_BYTES
from tests.support.commands import wait_until
from tests.support.data import REPOSITORY_ROOT

COPY_TO_DATABASE_1 = """
for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', key, key, 'DB', 1, 'REPLACE') end
"""
FLUSH_DATABASE_1 = "redis.call('SELECT', 1) redis.call('FLUSHDB')"


def start_instrumented_worker(environment, faults):
    """Start `instrumented_app` with `faults`, a comma-separated list of its fault names."""
    return environment.start_worker(
        "tests.faults.instrumented_app", INJECTED_FAULTS=faults, PYTHONPATH=str(REPOSITORY_ROOT)
    )


class TrafficSource:
    """Send `records` to the input topic, `chunk_size` at a time."""

    def __init__(self, environment, records, chunk_size):
        self.environment = environment
        self.records = records
        self.chunk_size = chunk_size
        self.sent_count = 0

    def send_chunk(self):
        self._send_until(min(self.sent_count + self.chunk_size, len(self.records)))

    def send_remaining(self):
        self._send_until(len(self.records))

    def _send_until(self, end_index):
        self.environment.send_utterances(self.records[self.sent_count : end_index])
        self.sent_count = end_index


class FaultInjector:
    """Inject faults, calling `send_traffic` so that each one coincides with batches in flight."""

    def __init__(self, environment, broker, redis_server, rng, send_traffic):
        self.environment = environment
        self.broker = broker
        self.redis_server = redis_server
        self.rng = rng
        self.send_traffic = send_traffic

    def list_running_workers(self):
        return [worker for worker in self.environment.workers if worker.poll() is None]

    def kill_worker(self):
        self._replace_worker(signal.SIGKILL)

    def terminate_worker(self):
        self._replace_worker(signal.SIGTERM)

    def suspend_worker(self):
        """Suspend a worker for longer than its session timeout."""
        worker = self.rng.choice(self.list_running_workers())
        self.send_traffic()
        worker.send_signal(signal.SIGSTOP)
        time.sleep(self.environment.settings.session_seconds + 1.5)
        self.send_traffic()
        worker.send_signal(signal.SIGCONT)

    def flush_redis(self):
        self.send_traffic()
        self.environment.redis.flushall()

    def restart_redis(self):
        def kill_redis():
            self.send_traffic()
            self.redis_server.stop(signal.SIGKILL)

        self._sustain_fault(kill_redis, "Redis failed with ConnectionError", 0.5)
        self.redis_server.start()

    def suspend_redis(self, duration_seconds=1.5):
        self.redis_server.find_process().suspend()
        self.send_traffic()
        time.sleep(duration_seconds)
        self.redis_server.find_process().resume()

    def exhaust_redis_memory(self):
        redis = self.environment.redis
        self._sustain_fault(lambda: redis.config_set("maxmemory", 1), "maxmemory", 1)
        redis.config_set("maxmemory", 0)

    def roll_back_redis(self):
        """Restore a recent snapshot of all keys, as a failover to a lagging replica does."""
        redis = self.environment.redis
        redis.eval(COPY_TO_DATABASE_1, 0)
        self.send_traffic()
        time.sleep(0.3 + self.rng.random())
        redis.swapdb(0, 1)
        redis.eval(FLUSH_DATABASE_1, 0)

    def restart_broker(self):
        # A worker exits if the broker fails between its connection check and the start of Faust's consumer.
        for worker in self.list_running_workers():
            self.environment.wait_for_log("assigned partitions", worker)
        self.send_traffic()
        self.broker.stop(signal.SIGKILL)
        self.broker.start()
        input_topic = self.environment.settings.input_topic
        wait_until(lambda: input_topic in self.environment.call_admin(lambda admin: admin.list_topics()))

    def reject_label_writes(self):
        self._sustain_fault(lambda: self._set_max_label_bytes(100), "MessageSizeTooLarge", 1.5)
        self._set_max_label_bytes(DEFAULT_MAX_MESSAGE_BYTES)

    def _set_max_label_bytes(self, max_bytes):
        topic = self.environment.settings.labels_topic
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, {"max.message.bytes": str(max_bytes)})
        self.environment.call_admin(lambda admin: admin.alter_configs([resource]))

    def _replace_worker(self, signal_number):
        worker = self.rng.choice(self.list_running_workers())
        self.send_traffic()
        time.sleep(self.rng.random() * 0.05)
        self.environment.stop_worker(worker, signal_number)
        self.environment.start_worker()

    def _sustain_fault(self, start_fault, log_text, min_seconds):
        """Call `start_fault`, then send traffic for `min_seconds` and until a worker logs `log_text` once more."""
        if log_text in self.environment.read_log():
            # A worker logs the same error again only after it has recovered from the previous occurrence.
            self.environment.wait_until_committed()
        previous_count = self.environment.read_log().count(log_text)
        start_fault()

        def is_fault_logged():
            self.send_traffic()
            time.sleep(min_seconds)
            return self.environment.read_log().count(log_text) > previous_count

        self.environment.wait_until(is_fault_logged)
