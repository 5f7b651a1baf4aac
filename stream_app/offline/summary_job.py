"""`turnstream label --summaries`: read a transcript, and write its summaries."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

from models.records.utterance import ParsedRecord
from stream_app.offline.file_job import FileJob, InputBatch, run_shards
from stream_app.offline.shards import ShardBatch, ShardConfig
from stream_app.offline.spool import TableSpool
from stream_app.offline.summaries import list_summary_columns

_LINE_FORMATS = {"jsonl": "jsonl", "csv": "csv", "table": "summary_table", "parquet": "jsonl"}


def summarize_file(job: FileJob, batches: Iterable[list[ParsedRecord]], output: IO[bytes]) -> None:
    """Write the summaries of a transcript's `batches` to `output`, in the order of `summarize_utterances`."""
    columns = list_summary_columns(job.mapper)
    line_format = _LINE_FORMATS[job.output_format]
    config = ShardConfig(bundles=job.bundles, output_format=line_format, columns=columns, summaries=True)
    if job.output_format != "parquet":
        run_shards(config, job.process_count, _number_utterances(batches), output)
        return
    with tempfile.TemporaryFile() as spool_file:
        run_shards(config, job.process_count, _number_utterances(batches), spool_file)
        spool = TableSpool(spool_file, columns)
        for summaries in spool.read_blocks():
            spool.update_schema(summaries)
        spool.write_parquet(output)


def _number_utterances(batches: Iterable[list[ParsedRecord]]) -> Iterator[InputBatch]:
    position = 0
    for records in batches:
        utterances = [record.utterance for record in records]
        for utterance in utterances:
            utterance.offset = position
            position += 1
        yield InputBatch(ShardBatch(utterances), [None] * len(utterances))
