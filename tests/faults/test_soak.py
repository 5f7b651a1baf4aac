"""Short runs of the soak test's scenario and oracle."""

import random

import pytest

from tests.faults.injector import start_instrumented_worker
from tests.faults.scenario import SoakScenario
from tests.support.data import generate_conversations


def create_scenario(environment, broker, redis_server):
    return SoakScenario(environment, broker, redis_server, random.Random(0), generate_conversations(120), 120)


@pytest.mark.parametrize(("delivery", "rekey"), [("at_least_once", False), ("exactly_once", True)])
def test_losing_redis_changes_no_event(environment, broker, redis_server, delivery, rekey):
    environment.configure(delivery=delivery, rekey=rekey, idle_seconds=4)
    scenario = create_scenario(environment, broker, redis_server)
    environment.wait_for_log("ready", environment.start_worker())
    for change, lose_redis in [
        (scenario.promote_version, scenario.flush_redis),
        (scenario.start_canary, scenario.roll_back_redis),
        (scenario.roll_back_version, scenario.flush_redis),
        (scenario.forget_conversation, scenario.flush_redis),
        (scenario.pause_traffic, scenario.flush_redis),
    ]:
        change()
        lose_redis()
        environment.wait_until_committed()
    label_count, segment_count, _ = scenario.verify_output()
    assert label_count > segment_count > 0


def test_oracle_fails_with_a_broken_changelog(environment, broker, redis_server):
    environment.configure(idle_seconds=4)
    scenario = create_scenario(environment, broker, redis_server)
    start_instrumented_worker(environment, "stale-changelog")
    for _ in range(2):
        scenario.send_traffic()
        environment.wait_until_committed()
    scenario.flush_redis()
    with pytest.raises(AssertionError, match=r"(labels|events) differ|out of order"):
        scenario.verify_output()
