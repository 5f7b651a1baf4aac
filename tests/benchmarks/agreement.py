"""Compare a worker with `turnstream label`, with and without a SIGKILL: python -m tests.benchmarks.agreement FILE."""

import random
import signal
from itertools import groupby

import click

from models.transcripts.reader import TranscriptReader
from tests.benchmarks import harness
from tests.support.assertions import assert_matches_reference_run
from tests.support.data import index_by_turn, interleave_conversations, parse_jsonl


@click.command()
@click.argument("file")
def main(file):
    rows = [record.fields for batch in TranscriptReader(file) for record in batch]
    conversations = [list(turns) for _, turns in groupby(rows, lambda record: record["conversation_id"])]
    records = list(interleave_conversations(conversations, random.Random(0), 200))
    with harness.run_servers() as servers:
        for should_kill in (False, True):
            with harness.open_environment(servers, batch_records=20 if should_kill else 4000) as environment:
                environment.send_utterances(records)
                worker = harness.start_pinned_worker(environment)
                if should_kill:
                    harness.measure_drain(servers, environment, [worker], 0, len(records) // 2)
                    environment.stop_worker(worker, signal.SIGKILL)
                    print(f"killed after {len(environment.wait_for_labels(1))} labels")
                    harness.start_pinned_worker(environment)
                assert_matches_reference_run(environment, records, allow_duplicates=should_kill)
                expected = parse_jsonl(environment.run_cli("label", file).stdout)
                assert index_by_turn(environment.wait_for_labels(len(records))) == index_by_turn(expected)
                print(f"all {len(records)} labels equal those of `turnstream label`")


if __name__ == "__main__":
    main()
