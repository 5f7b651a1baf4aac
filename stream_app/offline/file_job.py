"""Labelling of a transcript file: read, label in shards, write."""

import tempfile
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from operator import attrgetter
from typing import IO, TYPE_CHECKING, NamedTuple

from models.bundles.resolver import BundleSet
from models.errors import TurnstreamError
from models.records.utterance import ParsedRecord
from stream_app.offline.input_order import InputOrderWriter
from stream_app.offline.output_columns import LABEL_COLUMN_TYPES, find_computed_columns, rename_input_columns
from stream_app.offline.sharding import PendingLines, ShardPool
from stream_app.offline.shards import ShardBatch, ShardConfig
from stream_app.offline.spool import TableSpool
from stream_app.offline.writers import create_renderer, write_lines

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper

MAX_PENDING_BATCHES = 3  # read, but not yet written


@dataclass(frozen=True, kw_only=True)
class FileJob:
    """The model and output options of one `turnstream label` run."""

    bundles: BundleSet
    mapper: RecordMapper | None
    output_format: str  # jsonl, csv, parquet or table
    include_text: bool
    keep_columns: bool
    explain: bool
    process_count: int | None


class InputBatch(NamedTuple):
    """A batch for the shards. `input_indices` has each record's `ParsedRecord.input_index`."""

    content: ShardBatch
    input_indices: list[int | None]


def label_file(job: FileJob, batches: Iterable[list[ParsedRecord]], output: IO[bytes]) -> int:
    """Label the `batches` of a transcript, and write the labels to `output` in input order.

    Returns:
        The number of utterances that were dropped because their `utterance_id` is a duplicate.
    """
    has_fixed_schema = job.output_format != "parquet" and not (job.output_format == "csv" and job.keep_columns)
    shard_batches = (
        InputBatch(_build_shard_batch(job, records), [record.input_index for record in records]) for records in batches
    )
    if has_fixed_schema:
        return _label_batches(job, shard_batches, job.output_format, output)
    with tempfile.TemporaryFile() as spool_file:
        spool = TableSpool(spool_file, _list_label_columns(job))
        duplicate_count = _label_batches(job, _infer_schema(shard_batches, spool), "jsonl", spool.file)
        if job.output_format == "parquet":
            spool.write_parquet(output)
        else:
            spool.write_csv(output)
    return duplicate_count


def _list_label_columns(job: FileJob) -> list[str]:
    columns = list(LABEL_COLUMN_TYPES)
    if job.mapper:
        columns += job.mapper.rules.keep
    if job.include_text:
        columns.append("text")
    if job.explain:
        columns.append("attention")
    return columns


def _build_shard_batch(job: FileJob, records: list[ParsedRecord]) -> ShardBatch:
    batch = ShardBatch([record.utterance for record in records])
    if job.keep_columns:
        computed_columns = find_computed_columns(job.mapper)
        if job.include_text and job.mapper:
            computed_columns.add("text")
        batch.extra_fields = [rename_input_columns(record.source, computed_columns) for record in records]
    if job.include_text:
        batch.extra_fields = batch.extra_fields or [{} for _ in records]
        for fields, utterance in zip(batch.extra_fields, batch.utterances, strict=True):
            fields["text"] = utterance.text
    return batch


def _infer_schema(batches: Iterable[InputBatch], spool: TableSpool) -> Iterable[InputBatch]:
    """Yield `batches` unchanged, after adding the values that they copy from the input to the schema of `spool`."""
    for batch in batches:
        utterances = batch.content.utterances
        spool.update_schema(batch.content.extra_fields)
        spool.update_schema(utterance.passthrough_fields for utterance in utterances if utterance.passthrough_fields)
        spool.update_schema({"timestamp": timestamp} for timestamp in map(attrgetter("timestamp"), utterances))
        yield batch


def _label_batches(job: FileJob, batches: Iterable[InputBatch], line_format: str, output: IO[bytes]) -> int:
    columns = _list_label_columns(job)
    config = ShardConfig(bundles=job.bundles, explain=job.explain, output_format=line_format, columns=columns)
    try:
        return run_shards(config, job.process_count, batches, output)
    except RecursionError:
        raise TurnstreamError("a record is nested too deeply for --keep-columns") from None


def run_shards(config: ShardConfig, process_count: int | None, batches: Iterable[InputBatch], output: IO[bytes]) -> int:
    """Write the header and the lines of `batches`. Return the number of utterances that have text but no line."""
    with closing(ShardPool(config, process_count)) as pool:
        write_lines([create_renderer(config.output_format, config.columns).header], output)
        omitted_count = _write_results(pool, batches, output)
        order_writer = InputOrderWriter(output)
        for page in pool.iter_final_lines():
            order_writer.write_batch([line for _, line in page], [position for position, _ in page])
        order_writer.finish()
    return omitted_count


def _write_results(pool: ShardPool, batches: Iterable[InputBatch], output: IO[bytes]) -> int:
    """Write in a second thread, so that output continues while this thread blocks on an input pipe."""
    pending_writes: deque[Future[int]] = deque()
    order_writer = InputOrderWriter(output)
    omitted_count = 0

    def write_result(batch: InputBatch, wait_for_lines: PendingLines) -> int:
        lines = wait_for_lines()
        order_writer.write_batch(lines, batch.input_indices)
        if all(lines):
            return 0
        pairs = zip(batch.content.utterances, lines, strict=True)
        return sum(1 for utterance, line in pairs if not line and utterance.text is not None)

    with ThreadPoolExecutor(1) as writer:
        for batch in batches:
            pending_writes.append(writer.submit(write_result, batch, pool.submit_batch(batch.content)))
            while pending_writes and (len(pending_writes) > MAX_PENDING_BATCHES or pending_writes[0].done()):
                omitted_count += pending_writes.popleft().result()
        omitted_count += sum(pending_write.result() for pending_write in pending_writes)
    order_writer.finish()
    return omitted_count
