"""Temporary SQLite databases, which keep memory use flat for input of any size."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from models.errors import TurnstreamError


def create_temporary_database(schema: str) -> sqlite3.Connection:
    """Create a database with the tables of `schema`. SQLite deletes its file when the connection closes."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = OFF; {schema}")
    return database


@contextmanager
def convert_database_errors() -> Iterator[None]:
    """Convert an SQLite error, such as a full disk, to `TurnstreamError`."""
    try:
        yield
    except sqlite3.Error as error:
        raise TurnstreamError(f"cannot write a temporary file ({error}); set TMPDIR to a writable directory") from None
