"""Writing of output lines in input order, when the reader has put records in time order."""

import sqlite3
from collections.abc import Sequence
from itertools import count
from typing import IO

from models.io.temporary_database import convert_database_errors, create_temporary_database
from stream_app.offline.writers import write_lines

_FLUSH_BYTES = 1 << 20


class InputOrderWriter:
    """Writes lines at once until the first reordered record, and from then on holds them in a temporary database."""

    def __init__(self, output: IO[bytes]) -> None:
        self._output = output
        self._line_count = 0
        self._database: sqlite3.Connection | None = None

    def write_batch(self, lines: Sequence[bytes], input_indices: Sequence[int | None]) -> None:
        """Write one line per record. `input_indices` has each record's `ParsedRecord.input_index`."""
        if self._database is None and input_indices.count(None) == len(input_indices):
            write_lines(lines, self._output)
        else:
            rows = (
                (position if input_index is None else input_index, line)
                for position, input_index, line in zip(count(self._line_count), input_indices, lines)
            )
            with convert_database_errors():
                if self._database is None:
                    self._database = create_temporary_database("CREATE TABLE lines (i INTEGER PRIMARY KEY, line BLOB)")
                self._database.executemany("INSERT INTO lines VALUES (?, ?)", rows)
        self._line_count += len(lines)

    def finish(self) -> None:
        """Write the held lines."""
        if self._database is None:
            return
        block = bytearray()
        with convert_database_errors():
            for (line,) in self._database.execute("SELECT line FROM lines ORDER BY i"):
                block += line
                if len(block) >= _FLUSH_BYTES:
                    write_lines([bytes(block)], self._output)
                    block.clear()
        write_lines([bytes(block)], self._output)
        self._database.close()
