"""Asyncio helpers and the wall clock."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any


def get_time_ms() -> int:
    """Return the current Unix time in milliseconds."""
    return int(time.time() * 1000)


async def gather_all[T](awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Await all `awaitables` concurrently, and raise the first exception only after all have completed.

    Unlike `asyncio.gather` and `TaskGroup`, this leaves no request in flight when recovery starts.
    """
    pending = list(awaitables)
    if len(pending) < 2:
        return [await awaitable for awaitable in pending]
    results = await asyncio.gather(*pending, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if not isinstance(result, BaseException)]


class BackgroundTask:
    """A slot for at most one task, whose result the owner must collect with `wait` before starting another."""

    def __init__(self) -> None:
        self._task: asyncio.Future[None] | None = None

    @property
    def is_pending(self) -> bool:
        """Whether a task has been started and its result has not been collected."""
        return self._task is not None

    @property
    def is_done(self) -> bool:
        """Whether a pending task has completed, so that `wait` will not block."""
        return self._task is not None and self._task.done()

    def start(self, operation: Callable[[], Awaitable[Any]]) -> None:
        """Run `operation` in a new task."""

        async def run_operation() -> None:
            await operation()

        if self.is_pending:
            raise RuntimeError("cannot start a background task before the previous result is collected")
        self._task = asyncio.ensure_future(run_operation())

    async def wait(self) -> None:
        """Wait for the pending task, if any, and raise its exception. Cancelling the wait does not cancel the task."""
        task = self._task
        if task is not None:
            await asyncio.wait([task])
            self._task = None
            task.result()

    def cancel(self) -> None:
        """Cancel the pending task, if any."""
        if self._task is not None:
            self._task.cancel()
