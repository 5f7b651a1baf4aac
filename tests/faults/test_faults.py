"""Delivery guarantees under worker crashes and server failures."""

import random
import signal

import pytest

from stream_app.kafka.admin import count_group_members
from tests.faults.injector import FaultInjector, TrafficSource, start_instrumented_worker
from tests.support.assertions import assert_matches_reference_run
from tests.support.data import generate_conversations

parametrize_delivery = pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])


def create_traffic(environment, conversation_count=400, chunk_size=150):
    return TrafficSource(environment, generate_conversations(conversation_count), chunk_size)


def send_chunk_and_wait(traffic):
    traffic.send_chunk()
    traffic.environment.wait_for_labels(traffic.sent_count)


def send_remaining_and_verify(traffic):
    traffic.send_remaining()
    allow_duplicates = traffic.environment.settings.delivery == "at_least_once"
    assert_matches_reference_run(traffic.environment, traffic.records, allow_duplicates=allow_duplicates)


def send_until_exit(traffic, worker):
    def has_exited():
        traffic.send_chunk()
        return worker.poll() is not None

    traffic.environment.wait_until(has_exited)


@parametrize_delivery
def test_sigkill_at_every_crash_point(environment, delivery):
    environment.configure(delivery=delivery, batch_records=40)
    traffic = create_traffic(environment, chunk_size=60)
    crash_points = ["before-redis", "before-changelog", "after-changelog", "after-produce", "after-acknowledgement"]
    if delivery == "at_least_once":  # a transaction has no separate offset commit
        crash_points.append("after-commit")
    for index, crash_point in enumerate(crash_points):
        worker = start_instrumented_worker(environment, crash_point)
        environment.wait_for_log("ready", worker)
        send_until_exit(traffic, worker)
        assert worker.returncode == -signal.SIGKILL
        if index % 2 == 0:
            environment.redis.flushall()
    environment.start_worker()
    send_remaining_and_verify(traffic)


@parametrize_delivery
def test_sigkill_while_an_outbox_is_resent(environment, delivery):
    environment.configure(delivery=delivery, batch_records=40)
    traffic = create_traffic(environment, conversation_count=60)
    traffic.send_remaining()
    assert start_instrumented_worker(environment, "before-changelog").wait(90) == -signal.SIGKILL
    for crash_point in ["before-changelog", "after-produce", "after-acknowledgement"]:
        worker = start_instrumented_worker(environment, f"{crash_point},in-recovery")
        assert worker.wait(90) == -signal.SIGKILL
        assert "ready" not in environment.read_log(worker)
    environment.start_worker()
    send_remaining_and_verify(traffic)


@parametrize_delivery
def test_rebalances_with_redis_and_broker_failures(environment, broker, redis_server, delivery):
    environment.configure(delivery=delivery, cache_conversations=20, batch_records=60)  # so that batches overlap
    traffic = create_traffic(environment)
    injector = FaultInjector(environment, broker, redis_server, random.Random(0), traffic.send_chunk)
    for _ in range(2):
        environment.wait_for_log("ready", environment.start_worker())
    for inject_fault in (
        injector.roll_back_redis,
        injector.exhaust_redis_memory,
        injector.terminate_worker,
        injector.flush_redis,
        injector.suspend_worker,
        injector.restart_redis,
        injector.suspend_redis,
        injector.reject_label_writes,
        injector.restart_broker,
    ):
        inject_fault()
        send_chunk_and_wait(traffic)
    send_remaining_and_verify(traffic)
    assert len(injector.list_running_workers()) == 2


def test_sigterm_drains_and_leaves_the_group(environment):
    environment.configure(batch_records=40)
    traffic = create_traffic(environment, chunk_size=3000)
    traffic.send_chunk()
    worker = environment.start_worker()
    environment.wait_for_labels(1)
    assert environment.stop_worker(worker) == 0
    assert environment.call_admin(lambda admin: count_group_members(admin, environment.settings.group)) == 0
    environment.start_worker()
    traffic.send_remaining()
    assert_matches_reference_run(environment, traffic.records, allow_duplicates=False)


def test_reference_comparison_fails_without_fencing(environment):
    environment.configure(cache_conversations=1)
    traffic = create_traffic(environment, conversation_count=60)
    start_instrumented_worker(environment, "no-fence")
    send_chunk_and_wait(traffic)
    environment.redis.flushall()
    with pytest.raises(AssertionError, match="labels differ"):
        send_remaining_and_verify(traffic)


def test_reference_comparison_fails_without_the_outbox(environment):
    environment.configure(batch_records=40)
    traffic = create_traffic(environment, conversation_count=60)
    traffic.send_remaining()
    start_instrumented_worker(environment, "before-changelog").wait(90)
    start_instrumented_worker(environment, "no-outbox")
    environment.wait_until_committed()
    environment.timeout_seconds = 2
    with pytest.raises(AssertionError, match="timed out"):
        send_remaining_and_verify(traffic)
