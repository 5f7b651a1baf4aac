"""Hand open conversations from a killed worker of an earlier release to this checkout's worker.

python -m tests.faults.upgrade RELEASE_CHECKOUT
"""

import signal
import sys
from itertools import product
from pathlib import Path

import click

from tests.benchmarks.harness import open_environment, run_servers
from tests.support.commands import run_command
from tests.support.data import REPOSITORY_ROOT, generate_conversations

CONVERSATION_COUNT = 120


def start_worker(environment, checkout):
    worker = environment.start_worker(PYTHONPATH=str(checkout))
    environment.wait_for_log('"ready"', worker)
    return worker


def publish_bundle(environment, release):
    """Write a registry with the release's own command. The bundle is not the default model of either worker."""
    program = "from stream_app.cli import main; main()"
    variables = environment.variables | {"PYTHONPATH": str(release)}
    run_command(sys.executable, "-c", program, "models", "publish", "starter", env=variables, cwd=release)


def index_events(events):
    """Return `events` by conversation and position, without the fields that derive from Kafka offsets and times."""
    return {
        (event["conversation_id"], event.get("turn"), event["segment"]): event
        | dict.fromkeys(("event_id", "started_at", "ended_at"))
        for event in events
    }


def run_handover(servers, records, release, successor, *, delivery, keeps_redis):
    """Return the labels and segments of `records`. Unless `successor` is None, it takes over halfway."""
    with open_environment(servers, delivery=delivery, model="switchboard") as environment:
        environment.configure(registry=environment.directory / "registry")
        publish_bundle(environment, release)
        half = len(records) // 2
        worker = start_worker(environment, release)
        environment.send_utterances(records[:half])
        environment.wait_for_labels(half)
        if successor:
            environment.wait_until_committed()
            environment.stop_worker(worker, signal.SIGKILL)
            if not keeps_redis:
                environment.redis.flushall()
            worker = start_worker(environment, successor)
        environment.send_utterances(records[half:])
        labels = environment.wait_for_labels(len(records))
        segments = environment.wait_for_segments(sum(label["segment_start"] for label in labels))
        return index_events(labels + segments)


@click.command()
@click.argument("release", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
def main(release):
    """Compare the events of each upgrade from RELEASE with those of an uninterrupted worker of RELEASE."""
    if not (release / "stream_app/app.py").is_file():  # its worker would import the installed package instead
        raise click.BadParameter(f"{release} is not a checkout of turnstream", param_hint="RELEASE")
    records = generate_conversations(CONVERSATION_COUNT)
    half = len(records) // 2
    open_ids = {record["conversation_id"] for record in records[:half]}
    open_ids &= {record["conversation_id"] for record in records[half:]}
    click.echo(f"{len(records)} utterances; {len(open_ids)} conversations are open at the upgrade")
    total_difference_count = 0
    with run_servers(pinned=False) as servers:
        expected = run_handover(servers, records, release, None, delivery="at_least_once", keeps_redis=True)
        for delivery, keeps_redis in product(("at_least_once", "exactly_once"), (True, False)):
            actual = run_handover(
                servers, records, release, REPOSITORY_ROOT, delivery=delivery, keeps_redis=keeps_redis
            )
            differing_keys = [key for key in expected | actual if expected.get(key) != actual.get(key)]
            redis_status = "kept" if keeps_redis else "emptied"
            click.echo(f"{delivery}, Redis {redis_status}: {len(differing_keys)} of {len(expected)} events differ")
            for key in differing_keys[:1]:
                click.echo(f"expected {expected.get(key)}\nactual   {actual.get(key)}")
            total_difference_count += len(differing_keys)
    sys.exit(1 if total_difference_count else 0)


if __name__ == "__main__":
    main()
