"""Conversion of pandas and Polars data frames to records, and of labels to columns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import narwhals

from models.errors import TurnstreamError
from models.mapping.mapper import RecordMapper
from models.records.coercion import to_json_value
from models.records.events import Label
from models.transcripts.cells import RowCoercer
from models.transcripts.columns import ColumnMatcher
from models.transcripts.schema_hints import is_single_conversation
from stream_app.offline.output_columns import LABEL_COLUMN_TYPES, find_computed_columns, find_free_name

_NARWHALS_TYPES = {str: narwhals.String, int: narwhals.Int64, float: narwhals.Float64, bool: narwhals.Boolean}
_PANDAS_NULLABLE_TYPES = {int: "Int64", bool: "boolean"}  # NumPy's integer and boolean types have no null


class DataFrameAdapter:
    """Reads records from a data frame, and returns a copy of the frame with label columns.

    Attributes:
        is_one_conversation: Whether the frame has no conversation IDs.
    """

    def __init__(self, native_frame: Any, mapper: RecordMapper | None) -> None:
        """Match the frame's columns to input fields. Raise `ValueError` if it has no text column."""
        self._frame = narwhals.from_native(native_frame, eager_only=True)
        self._mapper = mapper
        self._matcher = ColumnMatcher(mapper)
        titles = [str(title) for title in self._frame.columns]
        header = self._matcher.match_header(titles, "the frame")
        if not header:
            raise ValueError(str(self._matcher.build_missing_header_error("the frame", titles)))
        self._header = header
        with _convert_to_value_error():
            self.is_one_conversation = is_single_conversation([dict.fromkeys(header)], mapper, "the frame")

    def read_records(self) -> list[dict[str, Any]]:
        """Return one record per row, with only the columns that labelling reads."""
        columns = {
            name: _read_cells(self._frame[:, index])
            for index, name in enumerate(self._header)
            if self._matcher.is_known_column(name)
        }
        records = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
        with _convert_to_value_error():
            RowCoercer(self._matcher, "the frame").coerce_rows(records)
        return records

    def join_labels(self, row_indices: Sequence[int], labels: Sequence[Label | None], *, explain: bool) -> Any:
        """Left-join `labels` to the frame, where `labels[i]` belongs to row `row_indices[i]`.

        A row without a label gets nulls. A row with several labels is repeated for each.
        """
        labels_by_row: list[list[Mapping[str, Any]]] = [[] for _ in range(len(self._frame))]
        for row_index, label in zip(row_indices, labels, strict=True):
            if label:
                labels_by_row[row_index].append(label)
        output_indices = []
        output_labels = []
        for row_index, row_labels in enumerate(labels_by_row):
            for row_label in row_labels or [{}]:
                output_indices.append(row_index)
                output_labels.append(row_label)

        frame = self._frame if len(output_indices) == len(self._frame) else self._frame[output_indices]
        computed_columns = find_computed_columns(self._mapper)
        added_columns = self._list_added_columns(computed_columns, explain=explain)
        frame = frame.rename(
            {
                name: find_free_name(name, {*frame.columns, *added_columns})
                for name in frame.columns
                if name in added_columns
            }
        )
        series = (self._build_series(name, [label.get(name) for label in output_labels]) for name in added_columns)
        return frame.with_columns(*series).to_native()

    def build_summary_frame(self, summaries: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> Any:
        """Return a frame of the same library with one row per summary. Each row's `act_counts` has the same keys."""
        values = {name: [summary.get(name) for summary in summaries] for name in columns}
        # Polars infers one struct type from the first rows, and would drop an act that only later rows have.
        zero_counts = dict.fromkeys(sorted({act for summary in summaries for act in summary["act_counts"]}), 0)
        values["act_counts"] = [zero_counts | summary["act_counts"] for summary in summaries]
        return narwhals.from_dict(values, backend=self._frame.implementation).to_native()

    def _list_added_columns(self, computed_columns: set[str], *, explain: bool) -> list[str]:
        columns = [name for name in LABEL_COLUMN_TYPES if name in computed_columns]
        if self._mapper:
            columns += [
                name for name in self._mapper.rules.keep if name in computed_columns or name not in self._frame.columns
            ]
        if explain:
            columns.append("attention")
        return columns

    def _build_series(self, name: str, values: list[Any]) -> Any:
        column_type = LABEL_COLUMN_TYPES.get(name)
        backend = self._frame.implementation
        if name == "attention":
            values = [pairs and [{"token": token, "weight": weight} for token, weight in pairs] for pairs in values]
        if backend.is_pandas() and column_type in _PANDAS_NULLABLE_TYPES and None in values:
            series = backend.to_native_namespace().Series(values, dtype=_PANDAS_NULLABLE_TYPES[column_type], name=name)
            return narwhals.from_native(series, series_only=True)
        dtype = _NARWHALS_TYPES[column_type]() if column_type else None
        return narwhals.new_series(name, values, dtype, backend=backend)


@contextmanager
def _convert_to_value_error() -> Iterator[None]:
    try:
        yield
    except TurnstreamError as error:
        raise ValueError(str(error)) from None


def _read_cells(column: Any) -> list[Any]:
    cells = column.to_list()
    for row_index in column.is_null().arg_true().to_list():  # pandas has several null values: NaN, NaT and NA
        cells[row_index] = None
    return [cell if type(cell) is str else to_json_value(cell) for cell in cells]
