"""The Faust entry point: `faust -A stream_app.app worker`."""

import logging
import os
import sys
from collections.abc import AsyncIterable
from typing import NoReturn

from models.errors import TurnstreamError
from models.runtime import limit_blas_threads, tune_garbage_collector

limit_blas_threads()  # must precede the first import of NumPy

from stream_app.kafka.faust_adapter import Fetch, FetchChannel, FetchingApp
from stream_app.observability.log_config import configure_logging
from stream_app.settings import Settings, load_settings
from stream_app.worker.bootstrap import WorkerBootstrap
from stream_app.worker.loop import RETRIABLE_ERRORS, PollLoop

logger = logging.getLogger(__name__)

EXPECTED_ERRORS = (TurnstreamError, *RETRIABLE_ERRORS)


class WorkerApp(FetchingApp):
    """Connects Faust's lifecycle to the worker. Faust starts the consumer and the agent after `on_start` returns."""

    def __init__(self, settings: Settings) -> None:
        self._bootstrap = WorkerBootstrap(settings)
        self._log_format = settings.log_format
        self._poll_loop: PollLoop | None = None
        super().__init__(settings.group, settings.brokers)

    @property
    def poll_loop(self) -> PollLoop:
        """The poll loop, which exists once `on_start` has returned."""
        assert self._poll_loop is not None
        return self._poll_loop

    async def on_start(self) -> None:
        """Load the model and open all connections, waiting for unavailable servers."""
        await super().on_start()
        configure_logging(self._log_format)
        try:
            self._poll_loop = await self._bootstrap.start(self.consumer)
        except Exception as error:  # Faust would exit without logging it
            exit_on_fatal_error(error)
        tune_garbage_collector()

    async def poll_records(self) -> Fetch:
        """Return the next fetch for the agent."""
        return await self.poll_loop.poll_records()

    async def on_stop(self) -> None:
        """Finish the current batch and commit offsets."""
        if self._poll_loop is not None:
            await self._poll_loop.on_partitions_revoked()

    async def on_shutdown(self) -> None:
        """Close all connections."""
        await self._bootstrap.close()


def exit_on_fatal_error(error: Exception) -> NoReturn:
    """Log `error` and exit with status 1.

    Faust would restart the agent and skip the failed fetch. A new process resumes from the checkpoint in Redis.
    """
    if isinstance(error, EXPECTED_ERRORS):
        logger.critical("stopping: %s", error)
    else:
        logger.critical("stopping: internal error in turnstream", exc_info=error)
    logging.shutdown()
    os._exit(1)  # Faust's own shutdown logs unrelated tracebacks after the cause


try:
    app = WorkerApp(load_settings())
except TurnstreamError as error:
    sys.exit(f"Error: {error}")


@app.agent(FetchChannel(app))
async def label_utterances(fetches: AsyncIterable[Fetch]) -> None:
    """Pass each fetch to the poll loop."""
    app.poll_loop.invalidate_partitions()  # Faust may have restarted this agent in the middle of a fetch
    try:
        async for fetch in fetches:
            await app.poll_loop.handle_fetch(fetch)
    except Exception as error:
        exit_on_fatal_error(error)
