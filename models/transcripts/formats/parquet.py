"""Parquet files, read one batch of rows at a time."""

from collections.abc import Iterator
from typing import IO, Any

from models.errors import TurnstreamError
from models.records.coercion import to_json_value
from models.transcripts.source import ReadContext, SourceRecord
from models.transcripts.streams import check_compression_ratio

_BUFFER_BYTES = 1 << 20
_BATCH_ROWS = 128  # few, because one large dictionary value is copied for every row that refers to it
_MAX_BATCH_BYTES = 1 << 28


def import_pyarrow() -> Any:
    """Return the optional `pyarrow` module with `pyarrow.parquet` loaded, or raise with installation instructions."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise TurnstreamError("Parquet needs the `parquet` extra, or: pip install pyarrow") from None
    return pyarrow


def read_parquet(file: IO[bytes], context: ReadContext) -> Iterator[SourceRecord]:
    """Yield every row that is not blank."""
    pyarrow = import_pyarrow()
    try:
        parquet_file = pyarrow.parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        _check_column_sizes(parquet_file.metadata, context.path)
        titles = parquet_file.schema_arrow.names
        header = context.columns.match_header(titles, context.path)
        if not header:
            raise context.columns.build_missing_header_error(context.path, titles)
        text_flags = [name in context.columns.text_columns for name in header]
        row_number = 0
        for batch in parquet_file.iter_batches(_BATCH_ROWS, use_threads=False):
            batch_bytes = batch.get_total_buffer_size()
            if batch_bytes > _MAX_BATCH_BYTES:
                raise TurnstreamError(
                    f"{context.path}: {_BATCH_ROWS} consecutive rows are over the limit of {_MAX_BATCH_BYTES} bytes"
                )
            row_size = batch_bytes // max(batch.num_rows, 1)
            for cells in zip(*map(_convert_column, batch.columns, text_flags, strict=True), strict=True):
                row_number += 1
                if not all(map(_is_blank, cells)):
                    yield SourceRecord(f"row {row_number}", dict(zip(header, cells, strict=True)), size=row_size)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise TurnstreamError(f"cannot read {context.path} as Parquet: {type(error).__name__}") from None


def _is_blank(cell: Any) -> bool:
    return cell is None or (type(cell) is str and not cell.strip())


def _check_column_sizes(metadata: Any, path: str) -> None:
    for row_group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(row_group.column, range(row_group.num_columns)):
            check_compression_ratio(path, column.total_compressed_size, column.total_uncompressed_size)


def _convert_column(column: Any, is_text: bool) -> list[Any]:
    pyarrow = import_pyarrow()
    if pyarrow.types.is_timestamp(column.type):  # datetime has microsecond resolution
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    cells: list[Any] = column.to_pylist(maps_as_pydicts="lossy")
    if pyarrow.types.is_string(column.type):
        return cells
    return [cell.decode(errors="replace") if is_text and type(cell) is bytes else to_json_value(cell) for cell in cells]
