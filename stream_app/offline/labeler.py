"""`Labeler`, the Python interface to the labelling engine."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from models.bundles.bundle import Bundle
from models.bundles.resolver import BundleSet, resolve_bundle_set
from models.errors import InvalidRecordError, TurnstreamError
from models.inference.engine import BATCH_SIZE, UtteranceBatch, label_batches
from models.inference.model import TenantModels
from models.io.state_store import LocalStateStore
from models.mapping.decoder import MIN_SKIPPED_FOR_ERROR, RecordDecoder, SkippedRecordStats
from models.mapping.origin import FileOrigin
from models.records.events import Label, Summary
from models.records.utterance import INPUT_FIELDS, Utterance
from models.transcripts.time_order import order_utterances
from stream_app.offline.python_records import convert_record, is_pandas_row, validate_unicode
from stream_app.offline.summaries import list_summary_columns, summarize_utterances

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrameT

    from stream_app.offline.dataframes import DataFrameAdapter

type Record = Mapping[str, Any]
type NameOrPath = str | os.PathLike[str]


class _DecodedRecords(NamedTuple):
    utterances: list[Utterance]
    record_indices: list[int]  # the index of the record that each utterance came from


class Labeler:
    """Labels utterances as the worker does, and keeps each conversation's state between calls. Thread-safe."""

    def __init__(
        self,
        model: NameOrPath | Bundle | BundleSet = "starter",
        *,
        mapping: NameOrPath | None = None,
        explain: bool = False,
    ) -> None:
        """Load the model and the mapping.

        Args:
            model: A bundle directory, a starter name, or a version in `TURNSTREAM_REGISTRY`. With `current` and a
                mapping that has a `tenant` expression, each tenant gets its own current version.
            mapping: A mapping file, or the name of a shipped mapping.
            explain: Whether to add each token's attention weight to the labels.
        """
        self.mapper = None
        if mapping:
            from models.mapping.loader import load_mapper  # YAML and JMESPath are slow to import

            self.mapper = load_mapper(os.fspath(mapping))
        if isinstance(model, Bundle):
            model = BundleSet(model)
        elif not isinstance(model, BundleSet):
            model = resolve_bundle_set(model, has_tenants=bool(self.mapper and self.mapper.has_tenants))
        for bundle in (model.default, *model.by_tenant.values()):
            if explain and "acts" not in bundle.tasks:
                raise TurnstreamError(f"explain requires an act model, but version {bundle.version} has no act model")
        self._models = TenantModels(model)
        self.model = self._models.default
        self.state_store = LocalStateStore()
        self._explain = explain
        self._field_names = {*INPUT_FIELDS, *(self.mapper.columns if self.mapper else ())}
        self._has_read_text = False
        self._call_count = 0
        self._lock = threading.RLock()

    @overload
    def label(self, records: IntoDataFrameT) -> IntoDataFrameT: ...
    @overload
    def label(self, records: Record) -> Label | None: ...
    @overload
    def label(self, records: Iterable[Record]) -> list[Label]: ...

    def label(self, records: Any) -> Any:
        """Label one record, an iterable of records, or a pandas or Polars data frame.

        A record with a duplicate `utterance_id`, or with `end` and no text, has no label.
        An invalid record raises `InvalidRecordError`, a `ValueError`, before any conversation state changes.
        """
        if isinstance(records, Mapping) or is_pandas_row(records):
            return self.label_record(records)
        if _is_dataframe(records):
            return self.label_dataframe(records)
        return self.label_records(records)

    def label_record(self, record: Record) -> Label | None:
        """Return the label of `record`, or None if it has no label."""
        if self.mapper and self.mapper.rules.each:
            raise TypeError(
                f"the mapping {self.mapper.name} uses `each`, so a record can have several labels; "
                "pass a list of records"
            )
        labels = self.label_records([record])
        return labels[0] if labels else None

    def label_records(self, records: Iterable[Record]) -> list[Label]:
        """Return the labels of `records`, in order."""
        if isinstance(records, str | bytes):
            raise InvalidRecordError(
                "not_object",
                f"expected records, found {type(records).__name__}; "
                'pass a record, such as {"conversation_id": "c1", "text": "Hello"}',
            )
        return list(filter(None, self.label_utterances(self._decode_records(records).utterances)))

    def label_dataframe(self, frame: IntoDataFrameT) -> IntoDataFrameT:
        """Return a copy of the pandas or Polars `frame` with the labels as additional columns.

        Like a file, a frame is labelled in time order where its timestamps run backwards, and is one conversation
        if it has no conversation IDs.
        """
        from stream_app.offline.dataframes import DataFrameAdapter  # narwhals is slow to import

        adapter = DataFrameAdapter(frame, self.mapper)
        decoded = self._decode_dataframe(adapter)
        order = order_utterances(decoded.utterances)
        labels: list[Label | None] = [None] * len(order)
        for index, label in zip(order, self.label_utterances([decoded.utterances[i] for i in order]), strict=True):
            labels[index] = label
        return adapter.join_labels(decoded.record_indices, labels, explain=self._explain)

    def label_utterances(self, utterances: Sequence[Utterance]) -> list[Label | None]:
        """Return one label, or None, for each of the already decoded `utterances`."""
        labels: list[Label | None] = []
        with self._lock:
            for start in range(0, len(utterances), BATCH_SIZE):
                batch = utterances[start : start + BATCH_SIZE]
                states = self.state_store.load_states(utterance.conversation_id for utterance in batch)
                [result] = label_batches([UtteranceBatch(batch, states)], self._models, explain=self._explain)
                self.state_store.save_states(result.states)
                labels += result.labels
        return labels

    @overload
    def summarize(self, records: IntoDataFrameT) -> IntoDataFrameT: ...
    @overload
    def summarize(self, records: Iterable[Record]) -> list[Summary]: ...

    def summarize(self, records: Any) -> Any:
        """Return one summary for each conversation in `records`: a list, or a data frame for a data frame.

        Like a file, `records` holds complete conversations. The state that `label` keeps is neither read nor changed.
        """
        if not _is_dataframe(records):
            return self._summarize_decoded(self._decode_records(records))
        from stream_app.offline.dataframes import DataFrameAdapter  # narwhals is slow to import

        adapter = DataFrameAdapter(records, self.mapper)
        summaries = self._summarize_decoded(self._decode_dataframe(adapter))
        return adapter.build_summary_frame(summaries, list_summary_columns(self.mapper))

    def forget(self, conversation_id: str | int) -> None:
        """Delete the state of a conversation."""
        with self._lock:
            self.state_store.delete_state(str(conversation_id))

    def _summarize_decoded(self, decoded: _DecodedRecords) -> list[Summary]:
        utterances = [decoded.utterances[index] for index in order_utterances(decoded.utterances)]
        return summarize_utterances(self._models, utterances)

    def _decode_dataframe(self, adapter: DataFrameAdapter) -> _DecodedRecords:
        return self._decode_records(
            adapter.read_records(), is_one_conversation=adapter.is_one_conversation, min_unmatched_count=1
        )

    def _decode_records(
        self,
        records: Iterable[Record],
        *,
        is_one_conversation: bool = False,
        min_unmatched_count: int = MIN_SKIPPED_FOR_ERROR,
    ) -> _DecodedRecords:
        """Validate `records`. Raise if the mapping has never found text, and there are `min_unmatched_count`."""
        with self._lock:
            self._call_count += 1
            call_id = f"call:{self._call_count}"
        origin = FileOrigin(default_key=call_id.encode() if is_one_conversation else None)
        unmatched = SkippedRecordStats()
        decode_records = RecordDecoder(self.mapper).decode_records
        utterances = []
        record_indices = []
        for index, record in enumerate(records):
            try:
                value = convert_record(record, self._field_names)
                for parsed in decode_records(value, f"{call_id}:{index}", origin):
                    validate_unicode(parsed.utterance)
                    utterances.append(parsed.utterance)
                    record_indices.append(index)
                    self._has_read_text = self._has_read_text or parsed.utterance.text is not None
            except InvalidRecordError as error:
                raise InvalidRecordError(error.reason, f"record {index}: {error}") from None
            if not (utterances and self._has_read_text):
                unmatched.add(value)
        min_count = MIN_SKIPPED_FOR_ERROR if self._has_read_text else min_unmatched_count
        if self.mapper and unmatched.count >= min_count and not (utterances and self._has_read_text):
            raise InvalidRecordError("no_text", unmatched.format_message(self.mapper.name))
        return _DecodedRecords(utterances, record_indices)


def _is_dataframe(value: object) -> bool:
    return hasattr(type(value), "columns")  # without importing its library
