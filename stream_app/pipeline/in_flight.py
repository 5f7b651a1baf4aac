"""The one batch commit that may overlap the processing of the next batch."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from aiokafka import TopicPartition

from stream_app.concurrency import BackgroundTask


class InFlightCommit:
    """Runs at most one batch commit in the background.

    The call order is `defer`, optionally `release`, then `wait`. A commit is deferred until the next batch has read its
    states: Redis runs commands serially, so the commit script would otherwise delay that read. Until `wait` returns,
    the caller must not process or update the commit's partitions.
    """

    def __init__(self) -> None:
        self._task = BackgroundTask()
        self._released = asyncio.Event()
        self._topic_partitions: frozenset[TopicPartition] = frozenset()

    @property
    def is_pending(self) -> bool:
        """Whether a commit has been deferred and `wait` has not collected its result."""
        return self._task.is_pending

    def includes_partition(self, topic_partition: TopicPartition) -> bool:
        """Return whether a pending commit updates `topic_partition`."""
        return self.is_pending and topic_partition in self._topic_partitions

    def defer(self, topic_partitions: Iterable[TopicPartition], commit: Callable[[], Awaitable[None]]) -> None:
        """Schedule `commit`, which updates `topic_partitions`, to start at the next `release` or `wait`."""

        async def commit_when_released() -> None:
            await self._released.wait()
            await commit()

        self._task.start(commit_when_released)
        self._released.clear()
        self._topic_partitions = frozenset(topic_partitions)

    def release(self) -> None:
        """Start the deferred commit, if any."""
        self._released.set()

    async def wait(self) -> None:
        """Release the pending commit, if any, wait for it and raise its exception."""
        self.release()
        await self._task.wait()

    def cancel(self) -> None:
        """Cancel the pending commit. The next owner recovers its partitions."""
        self._task.cancel()
