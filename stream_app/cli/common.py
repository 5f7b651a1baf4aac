"""Error conversion, the asyncio runner and message formatting for all subcommands."""

from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from models.errors import TurnstreamError


@contextmanager
def convert_errors() -> Iterator[None]:
    """Convert `TurnstreamError` to `ClickException`, which Click prints without a traceback."""
    try:
        yield
    except TurnstreamError as error:
        from models.io.escaping import escape_terminal_lines  # slow to import

        raise click.ClickException(escape_terminal_lines(str(error))) from error


def run_async(coroutine: Coroutine[Any, Any, None]) -> None:
    """Run `coroutine`, and convert Kafka and Redis errors to `TurnstreamError`."""
    import asyncio
    import logging

    from aiokafka.errors import KafkaError

    from stream_app.state.connection import REDIS_ERRORS

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    try:
        asyncio.run(coroutine)
    except (KafkaError, *REDIS_ERRORS) as error:
        raise TurnstreamError(f"{type(error).__name__}: {error}") from None


@contextmanager
def report_rejected_rows() -> Iterator[Callable[[str], None]]:
    """Yield a handler that prints each rejected row's error. Raise on exit if any row was rejected."""
    rejected_count = 0

    def report_rejection(message: str) -> None:
        nonlocal rejected_count
        rejected_count += 1
        print_notices([message])

    yield report_rejection
    if rejected_count:
        raise TurnstreamError(f"{format_count(rejected_count, 'row')} could not be read")


def print_notices(lines: Iterable[str]) -> None:
    """Print `lines` on standard error, without the escape sequences that a file name may contain."""
    from models.io.escaping import escape_terminal_text  # slow to import

    for line in lines:
        click.echo(escape_terminal_text(line), err=True)


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, in the plural unless `count` is 1."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
