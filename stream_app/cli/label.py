"""`turnstream label`."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from models.bundles.resolver import resolve_bundle_set
from models.errors import TurnstreamError
from models.io.atomic import check_output_is_not_input
from models.transcripts.formats.parquet import import_pyarrow
from models.transcripts.reader import TranscriptReader
from stream_app.cli.common import print_notices, report_rejected_rows
from stream_app.offline.file_job import FileJob, label_file
from stream_app.offline.summary_job import summarize_file
from stream_app.offline.writers import open_output

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper


def label_transcript(
    input_path: str,
    *,
    model: str,
    mapper: RecordMapper | None,
    encoding: str | None,
    output_path: Path | None,
    output_format: str | None,
    summaries: bool,
    include_text: bool,
    keep_columns: bool,
    explain: bool,
    process_count: int | None,
) -> None:
    """Label the valid rows of `input_path`, and report rejected and skipped rows on standard error."""
    if summaries and (include_text or keep_columns or explain):
        raise TurnstreamError(
            "--summaries cannot be combined with --text, --keep-columns or --explain; "
            "to add a column to each summary, list it under `keep` in a mapping"
        )
    check_output_is_not_input(output_path, input_path)
    is_terminal = output_path is None and sys.stdout.isatty()
    output_format = output_format or _infer_output_format(output_path, is_terminal=is_terminal)
    if output_format == "parquet":
        import_pyarrow()  # fails before any input is read if the extra is not installed
        if is_terminal:
            raise TurnstreamError("cannot write Parquet to a terminal; pass --output")
    job = FileJob(
        bundles=resolve_bundle_set(model, has_tenants=bool(mapper and mapper.has_tenants)),
        mapper=mapper,
        output_format=output_format,
        include_text=include_text or output_format == "table",
        keep_columns=keep_columns,
        explain=explain,
        process_count=process_count,
    )
    _install_exit_handlers()
    with report_rejected_rows() as on_reject, open_output(output_path) as output:
        reader = TranscriptReader(
            input_path, mapper, on_reject, quiet=is_terminal, encoding=encoding, keep_columns=keep_columns
        )
        duplicate_count = 0
        if summaries:
            summarize_file(job, reader, output)
        else:
            duplicate_count = label_file(job, reader, output)
        print_notices(reader.list_notices())
        if duplicate_count:
            print_notices([f"utterances dropped as repeats of an `utterance_id`: {duplicate_count}"])


def _infer_output_format(output_path: Path | None, *, is_terminal: bool) -> str:
    if output_path is None:
        return "table" if is_terminal else "jsonl"
    *_, extension = output_path.name.lower().removesuffix(".gz").split(".")
    if extension in ("xlsx", "xls", "tsv"):
        raise TurnstreamError(f"cannot write .{extension}; give --output a .csv name, which spreadsheets can open")
    return extension if extension in ("csv", "parquet") else "jsonl"


def _install_exit_handlers() -> None:
    """Raise SystemExit on SIGTERM and SIGHUP, so that the temporary output file is removed."""
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, lambda received_signal, _: sys.exit(128 + received_signal))
