"""A shard in a child process."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager

import msgspec

from models.errors import TurnstreamError
from stream_app.offline.shards import PositionedLines, Shard, ShardBatch, ShardConfig, create_shard


class ShardProcess:
    """A shard in a single-worker executor, which runs its batches in submission order."""

    def __init__(self, config: ShardConfig, states: dict[str, bytes]) -> None:
        # Linux's autogroup scheduler divides CPU time by session, so on a busy host each shard needs its own.
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=os.setsid)
        # The first submit starts the child, which inherits SIG_IGN, so Ctrl-C interrupts only the parent.
        previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._executor.submit(_start_parent_watcher)
        finally:
            signal.signal(signal.SIGINT, previous_handler)
        # As initializer arguments, the bundle would block this thread until the child had finished its imports.
        with _report_child_exit():
            self._loaded = self._executor.submit(_load_child_shard, config, states)
        # While the parent holds the write end of the result pipe, a child that dies in the middle of a result
        # blocks the executor forever instead of breaking it. There is no public way to close it.
        self._executor._result_queue._writer.close()  # type: ignore[attr-defined]

    def submit_batch(self, batch: ShardBatch) -> Callable[[], list[bytes]]:
        """Start processing `batch`, and return a function that waits for its lines."""
        with _report_child_exit():
            # MessagePack is several times faster than pickle for these structs.
            future = self._executor.submit(_process_child_batch, msgspec.msgpack.encode(batch))
        return lambda: self._wait_for_lines(future)

    def read_final_lines(self) -> PositionedLines:
        """Return the result of the shard's `read_final_lines`."""
        with _report_child_exit():
            return self._executor.submit(_read_child_final_lines).result()

    def kill(self) -> None:
        """Kill the process, discarding unfinished batches."""
        self._executor.kill_workers()

    def _wait_for_lines(self, future: Future[bytes]) -> list[bytes]:
        with _report_child_exit():
            self._loaded.result()
            return msgspec.msgpack.decode(future.result(), type=list[bytes])


@contextmanager
def _report_child_exit() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise TurnstreamError(
            "a labelling process terminated unexpectedly; if it ran out of memory, reduce --processes"
        ) from None


# The remaining code runs in the child processes.

_child_shard: Shard


def _start_parent_watcher() -> None:
    threading.Thread(target=_exit_after_parent, daemon=True).start()


def _exit_after_parent() -> None:
    """Exit when the parent does. An executor's worker would otherwise outlive a parent that received SIGKILL."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _load_child_shard(config: ShardConfig, states: dict[str, bytes]) -> None:
    global _child_shard
    _child_shard = create_shard(config, states)


def _process_child_batch(encoded_batch: bytes) -> bytes:
    return msgspec.msgpack.encode(_child_shard.process_batch(msgspec.msgpack.decode(encoded_batch, type=ShardBatch)))


def _read_child_final_lines() -> PositionedLines:
    return _child_shard.read_final_lines()
