"""Labelling on several cores. Each conversation belongs to one process, and lines are returned in input order."""

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from stream_app.offline.shards import PositionedLines, Shard, ShardBatch, ShardConfig, create_shard

if TYPE_CHECKING:
    from stream_app.offline.shard_process import ShardProcess

SHARDING_THRESHOLD = 16_000  # utterances; a smaller input is finished before a child process has started
MAX_DEFAULT_PROCESSES = 16  # one reader cannot supply more
GIL_SWITCH_INTERVAL_SECONDS = 0.0005

type PendingLines = Callable[[], list[bytes]]  # blocks until a batch is labelled, and returns its lines


class ShardPool:
    """Labels batches in this process, and in one child process per shard beyond `SHARDING_THRESHOLD` utterances."""

    def __init__(self, config: ShardConfig, process_count: int | None) -> None:
        """Load the model in this process. A `process_count` of None selects one process per core."""
        self._config = config
        self._process_count = process_count
        self._local_shard = create_shard(config, {})
        self._processes: list[ShardProcess] = []
        self._submitted_count = 0

    def submit_batch(self, batch: ShardBatch) -> PendingLines:
        """Start processing `batch`. The result has one line per utterance, which is empty if it has no output."""
        is_first_over = self._submitted_count <= SHARDING_THRESHOLD < self._submitted_count + len(batch.utterances)
        if is_first_over and self._process_count != 1:
            self._start_processes()
        self._submitted_count += len(batch.utterances)
        if self._processes:
            return self._distribute_batch(batch)
        lines = self._local_shard.process_batch(batch)
        return lambda: lines

    def iter_final_lines(self) -> Iterator[PositionedLines]:
        """After the last batch, yield the lines that the end of the input produces, in no particular order."""
        shards: list[Shard | ShardProcess] = [*self._processes] or [self._local_shard]
        for shard in shards:
            while lines := shard.read_final_lines():
                yield lines

    def close(self) -> None:
        """Kill the child processes, discarding unfinished batches."""
        for process in self._processes:
            process.kill()

    def _start_processes(self) -> None:
        from loky import cpu_count  # unlike os.process_cpu_count, it applies a container's CPU quota

        from stream_app.offline.shard_process import ShardProcess  # multiprocessing is slow to import

        shard_count = self._process_count or min(cpu_count(), MAX_DEFAULT_PROCESSES)
        if shard_count == 1:
            return
        # The executors' I/O threads need the GIL while this thread parses input, or the children wait for batches.
        sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
        states_by_shard: list[dict[str, bytes]] = [{} for _ in range(shard_count)]
        for conversation_id, state in self._local_shard.state_store.iter_states():
            states_by_shard[hash(conversation_id) % shard_count][conversation_id] = state
        for states in states_by_shard:
            self._processes.append(ShardProcess(self._config, states))

    def _distribute_batch(self, batch: ShardBatch) -> PendingLines:
        shard_count = len(self._processes)
        shard_indices = [hash(utterance.conversation_id) % shard_count for utterance in batch.utterances]
        shard_batches = [ShardBatch([]) for _ in range(shard_count)]
        for shard_index, utterance in zip(shard_indices, batch.utterances, strict=True):
            shard_batches[shard_index].utterances.append(utterance)
        for shard_index, fields in zip(shard_indices, batch.extra_fields, strict=False):
            shard_batches[shard_index].extra_fields.append(fields)
        pending_by_shard = [
            process.submit_batch(shard_batch)
            for process, shard_batch in zip(self._processes, shard_batches, strict=True)
        ]

        def merge_lines() -> list[bytes]:
            lines_by_shard = [iter(wait_for_lines()) for wait_for_lines in pending_by_shard]
            return [next(lines_by_shard[shard_index]) for shard_index in shard_indices]

        return merge_lines
