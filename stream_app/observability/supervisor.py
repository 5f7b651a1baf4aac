"""Supervision of the worker's endless background tasks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from prometheus_client import CollectorRegistry, Counter

logger = logging.getLogger(__name__)

RESTART_DELAY_SECONDS = 1.0


class TaskSupervisor:
    """Logs, counts and restarts a background task that fails."""

    def __init__(self, metrics_registry: CollectorRegistry) -> None:
        self._failures = Counter(
            "turnstream_task_failures", "Restarts of a failed background task.", ["task"], registry=metrics_registry
        )

    def start_task(self, name: str, operation: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Run `operation` until the returned task is cancelled. `name` labels its log lines and its metric."""
        return asyncio.create_task(self._supervise_task(name, operation), name=name)

    async def _supervise_task(self, name: str, operation: Callable[[], Awaitable[None]]) -> None:
        failures = self._failures.labels(name)
        while True:
            try:
                await operation()
            except (Exception, asyncio.CancelledError) as error:
                task = asyncio.current_task()
                # aiokafka also raises `CancelledError` in a caller when it cancels one of its own futures.
                if task and task.cancelling():
                    raise
                failures.inc()
                logger.error("restarting the background task %s after an internal error", name, exc_info=error)
            await asyncio.sleep(RESTART_DELAY_SECONDS)
