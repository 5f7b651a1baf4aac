"""Soak test: inject random faults under load, then verify every event with the oracle.

Usage: python -m tests.faults.soak FILE
"""

import random
from collections import Counter

import click

from stream_app.kafka.admin import ensure_topics
from stream_app.kafka.internal_topics import CHANGELOG_CONFIG
from tests.benchmarks import harness
from tests.faults.scenario import SoakScenario

WORKER_COUNT = 3
IDLE_SECONDS = 20
CATCH_UP_PROBABILITY = 0.6
LONG_REDIS_OUTAGE_SECONDS = 60
FAULT_WEIGHTS = {
    SoakScenario.kill_worker: 10,
    SoakScenario.terminate_worker: 10,
    SoakScenario.suspend_worker: 4,
    SoakScenario.flush_redis: 25,
    SoakScenario.roll_back_redis: 25,
    SoakScenario.restart_redis: 8,
    SoakScenario.suspend_redis: 6,
    SoakScenario.exhaust_redis_memory: 6,
    SoakScenario.reject_label_writes: 5,
    SoakScenario.restart_broker: 1.5,
    SoakScenario.promote_version: 8,
    SoakScenario.start_canary: 5,
    SoakScenario.roll_back_version: 6,
    SoakScenario.forget_conversation: 6,
    SoakScenario.pause_traffic: 1.5,
}


def create_compacted_changelog(environment):
    """Create the changelog with small segments, so that the broker compacts it during the run."""
    settings = environment.settings
    config = CHANGELOG_CONFIG | {"segment.bytes": str(4 << 20), "min.cleanable.dirty.ratio": "0.1"}
    environment.call_admin(lambda admin: ensure_topics(admin, [settings.changelog_topic], settings.partitions, config))


@click.command()
@click.argument("file")
@click.option("--faults", "fault_count", default=200)
@click.option("--utterances", "utterance_count", default=1_000_000)
@click.option("--delivery", default="at_least_once")
@click.option("--rekey", is_flag=True)
@click.option("--seed", default=0)
def main(file, fault_count, utterance_count, delivery, rekey, seed):
    rng = random.Random(seed)
    records = harness.generate_traffic(file, utterance_count)
    with (
        harness.run_servers(pinned=False) as servers,
        harness.open_environment(servers, delivery=delivery, rekey=rekey, idle_seconds=IDLE_SECONDS) as environment,
    ):
        environment.timeout_seconds = 600
        create_compacted_changelog(environment)
        # Some faults send several chunks, so a chunk is smaller than an equal share of the records.
        chunk_size = utterance_count // fault_count * 3 // 4
        scenario = SoakScenario(environment, servers.broker, servers.redis, rng, records, chunk_size)
        for _ in range(WORKER_COUNT):
            environment.wait_for_log("ready", environment.start_worker())
        faults = rng.choices(list(FAULT_WEIGHTS), list(FAULT_WEIGHTS.values()), k=fault_count)
        for index, inject_fault in enumerate(faults):
            print(index, inject_fault.__name__, flush=True)
            if index == fault_count // 2:
                scenario.suspend_redis(LONG_REDIS_OUTAGE_SECONDS)
            inject_fault(scenario)
            # Most faults hit workers that are labelling again; the others hit a recovery in progress.
            if rng.random() < CATCH_UP_PROBABILITY:
                environment.wait_until_committed()
            assert len(scenario.list_running_workers()) == WORKER_COUNT, environment.read_log()[-4000:]
        label_count, segment_count, duplicate_count = scenario.verify_output()
        log = environment.read_log()
        assert "replaying from offset" not in log, "a worker could not use the changelog"
        counts_by_fault = dict(Counter(fault.__name__ for fault in faults))
        print(
            f"{label_count:,} labels and {segment_count:,} segments are correct, with {duplicate_count:,} duplicates, "
            f"after {log.count('restoring it from')} partition restores and {counts_by_fault}"
        )


if __name__ == "__main__":
    main()
