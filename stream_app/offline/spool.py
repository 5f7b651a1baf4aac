"""Two-pass CSV and Parquet output, for tables whose columns and types are known only after the last row."""

from collections.abc import Iterable, Iterator, Mapping
from types import NoneType
from typing import IO, Any

import orjson

from models.errors import TurnstreamError
from models.records.events import encode_json
from models.transcripts.formats.parquet import import_pyarrow
from stream_app.offline.output_columns import LABEL_COLUMN_TYPES
from stream_app.offline.writers import create_renderer, write_lines

MAX_COLUMNS = 2000
BLOCK_BYTES = 1 << 24
_FLOAT64_INTEGER_LIMIT = 2**53
_INT64_LIMIT = 2**63


class TableSpool:
    """Rows buffered as JSON Lines in `file`, with the schema inferred from them.

    The first pass calls `update_schema` and writes the rows to `file`. The second is `write_csv` or `write_parquet`.
    """

    def __init__(self, file: IO[bytes], label_columns: list[str]) -> None:
        """Buffer rows in the seekable `file`. In the output, `label_columns` follow the input's columns."""
        self.file = file
        self._label_columns = label_columns
        self._value_types: dict[str, set[type]] = {}
        self._max_integer_magnitudes: dict[str, int] = {}

    def update_schema(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Record the names and types of the values that `rows` copy from the input."""
        for row in rows:
            for name, value in row.items():
                self._value_types.setdefault(name, set()).add(type(value))
                if type(value) is int and abs(value) > self._max_integer_magnitudes.get(name, 0):
                    self._max_integer_magnitudes[name] = abs(value)
        if len(self._value_types) > MAX_COLUMNS:
            raise TurnstreamError(f"the input has over {MAX_COLUMNS} distinct fields; write JSON Lines instead")

    def write_csv(self, output: IO[bytes]) -> None:
        """Write the buffered rows to `output` as CSV."""
        renderer = create_renderer("csv", self._list_columns())
        write_lines([renderer.header], output)
        for rows in self.read_blocks():
            write_lines(renderer.render_lines(rows), output)

    def write_parquet(self, output: IO[bytes]) -> None:
        """Write the buffered rows to `output` as Parquet. Nested and mixed-type columns become strings."""
        pyarrow = import_pyarrow()
        arrow_types = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
        column_types = {name: self._infer_column_type(name) for name in self._list_columns()}
        untyped_columns = [name for name, column_type in column_types.items() if column_type is None]
        schema = pyarrow.schema({name: arrow_types[column_type or str] for name, column_type in column_types.items()})
        with pyarrow.parquet.ParquetWriter(output, schema, compression="zstd") as writer:
            for rows in self.read_blocks():
                for name in untyped_columns:
                    for row in rows:
                        if not isinstance(row.get(name), str | None):
                            row[name] = encode_json(row[name]).decode()
                writer.write_table(pyarrow.Table.from_pylist(rows, schema))

    def _list_columns(self) -> list[str]:
        input_columns = [name for name in self._value_types if name not in self._label_columns]
        return input_columns + self._label_columns

    def _infer_column_type(self, name: str) -> type | None:
        """Return the type that represents every value of the column exactly, or None to write them as text."""
        if declared_type := LABEL_COLUMN_TYPES.get(name):
            return declared_type
        value_types = self._value_types.get(name, set()) - {NoneType}
        max_magnitude = self._max_integer_magnitudes.get(name, 0)
        if value_types == {bool}:
            return bool
        if value_types == {int} and max_magnitude < _INT64_LIMIT:
            return int
        if value_types in ({float}, {int, float}) and max_magnitude < _FLOAT64_INTEGER_LIMIT:
            return float
        return None

    def read_blocks(self) -> Iterator[list[dict[str, Any]]]:
        """Yield the buffered rows."""
        self.file.seek(0)
        while lines := self.file.readlines(BLOCK_BYTES):
            yield list(map(orjson.loads, lines))
