"""Reading of a file, a directory, an archive or standard input as batches of `ParsedRecord`."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from models.errors import InvalidRecordError, TurnstreamError
from models.io.escaping import escape_terminal_text
from models.mapping.decoder import RecordDecoder, SkippedRecordStats
from models.mapping.origin import FileOrigin
from models.records.utterance import ParsedRecord, parse_utterance
from models.transcripts.columns import ColumnMatcher
from models.transcripts.dispatch import read_file
from models.transcripts.encoding import validate_encoding
from models.transcripts.history import HistoryFilter
from models.transcripts.kept_columns import flatten_sources
from models.transcripts.reordering import order_batches
from models.transcripts.schema_hints import MAX_SAMPLE_RECORDS, is_single_conversation, suggest_mapping
from models.transcripts.source import BATCH_SIZE, MAX_BATCH_CHARACTERS, ReadContext, SourceBatch, SourceRecord
from models.transcripts.traversal import InputFile, convert_read_errors, measure_input, open_input_files

if TYPE_CHECKING:
    from tqdm import tqdm

    from models.mapping.mapper import RecordMapper

type RejectHandler = Callable[[str], None]

MAX_LEADING_INVALID_ROWS = 1000  # input that starts with this many invalid rows has another schema


def raise_rejection(message: str) -> None:
    """Stop at the first invalid record. This is the default `RejectHandler`."""
    raise TurnstreamError(message)


class TranscriptReader:
    """An iterable of `ParsedRecord` batches. An utterance's event ID is its location in the input.

    Records come in input order, except that a conversation whose timestamps run backwards comes in time order.

    Args:
        path: A file, a directory, a ZIP archive, or `-` for standard input.
        mapper: The mapping to apply to each record.
        on_reject: Called for each invalid record with a message that gives its location and the cause.
        quiet: Whether to hide the progress bar.
        encoding: The encoding of text files, or None to detect it.
        keep_columns: Whether the `source` of a mapped utterance has its input columns. Otherwise it is empty.
    """

    def __init__(
        self,
        path: str,
        mapper: RecordMapper | None = None,
        on_reject: RejectHandler = raise_rejection,
        quiet: bool = False,
        *,
        encoding: str | None = None,
        keep_columns: bool = False,
    ) -> None:
        if encoding is not None:
            validate_encoding(encoding)
        self.path = path
        self._mapper = mapper
        self._on_reject = on_reject
        self._quiet = quiet
        self._encoding = encoding
        self._keep_columns = keep_columns
        self._notices: Counter[str] = Counter()
        self._skipped_count = 0
        self._decoder = RecordDecoder(mapper, on_skip=self._count_skipped_record)
        self._columns = ColumnMatcher(mapper)
        self._history_filter = HistoryFilter()
        self._has_read_text = False
        self._rejected_count = 0
        self._unmatched = SkippedRecordStats()  # the records before the first text
        self._mapping_hint = ""

    def __iter__(self) -> Iterator[list[ParsedRecord]]:
        try:
            yield from self._read_files()
        except TurnstreamError as error:  # file names and sheet names may contain escape sequences
            raise TurnstreamError(escape_terminal_text(str(error))) from None

    def list_notices(self) -> list[str]:
        """Return a line for each kind of input that was skipped, reordered or guessed so far."""
        lines = [f"{description}: {count}" for description, count in self._notices.items() if count]
        if self._skipped_count:
            lines.append(f"the mapping skipped {self._skipped_count} of the records")
        return lines

    def _count_skipped_record(self, _record: Any) -> None:
        self._skipped_count += 1

    def _read_files(self) -> Iterator[list[ParsedRecord]]:
        pending: list[ParsedRecord] = []
        pending_characters = 0
        record_count = 0
        with ExitStack() as cleanup:
            bar = None
            if not self._quiet and sys.stderr.isatty():
                from models.io.progress import create_byte_bar  # tqdm is slow to import

                bar = cleanup.enter_context(create_byte_bar(measure_input(self.path)))
            for file in open_input_files(self.path, self._notices):
                for batch in order_batches(self._decode_file(file, bar), record_count, self._notices):
                    record_count += len(batch)
                    pending += batch
                    # Small files share batches, because a batch of one conversation is the slowest to label.
                    if file.is_member:
                        pending_characters += sum(len(parsed.utterance.text or "") for parsed in batch)
                    if not file.is_member or len(pending) >= BATCH_SIZE or pending_characters >= MAX_BATCH_CHARACTERS:
                        yield pending
                        pending = []
                        pending_characters = 0
        if pending:
            yield pending
        if self._mapper and self._unmatched.count and not self._has_read_text:
            message = f"{self.path}: {self._unmatched.format_message(self._mapper.name)}"
            raise TurnstreamError("; ".join(filter(None, [message, self._mapping_hint])))

    def _decode_file(self, file: InputFile, bar: tqdm[Any] | None) -> Iterator[list[ParsedRecord]]:
        """Yield the non-empty batches of `file` in input order, and advance the progress `bar`."""
        context = ReadContext(
            path=file.path, stem=file.stem, columns=self._columns, encoding=self._encoding, notices=self._notices
        )
        start_bytes = 0 if bar is None else bar.n
        origin = None
        with convert_read_errors(file.path):
            for source_records in read_file(file.stream, context):
                if origin is None or not self._has_read_text:
                    sample = list(source_records)
                    if not sample:
                        continue
                    origin = origin or self._find_origin(sample, file)
                    batch = self._decode_batch(sample, file.location_prefix, origin)
                    self._check_for_text(sample, batch)
                else:
                    batch = self._decode_batch(source_records, file.location_prefix, origin)
                if batch:
                    yield batch
                if bar is not None and file.size:
                    bar.update(max(0, start_bytes + min(file.stream.tell(), file.size) - bar.n))

    def _find_origin(self, source_records: list[SourceRecord], file: InputFile) -> FileOrigin:
        """Describe `file` from its first batch. Raise if its records evidently need a mapping."""
        origin = FileOrigin(stem=file.stem, directory=file.directory if self._mapper else None)
        records = [source.value for source in source_records if type(source.value) is dict]
        if not self._mapper and not any("conversation_id" in record and "text" in record for record in records):
            if hint := suggest_mapping([source.value for source in source_records]):
                raise TurnstreamError(f"{file.path}: {hint}")
            if not any("text" in record for record in records):
                return origin
        if not is_single_conversation(records, self._mapper, file.path):
            return origin
        return origin._replace(default_key=file.stem.encode())

    def _decode_batch(self, source_records: SourceBatch, prefix: str, origin: FileOrigin) -> list[ParsedRecord]:
        batch: list[ParsedRecord] = []
        mapper = self._mapper
        default_key = origin.default_key
        for source in source_records:
            location = prefix + source.location
            try:
                if source.error is not None:
                    raise source.error
                record = source.value
                if mapper is None and type(record) is dict and record.get("text"):  # the hot path, with fewer calls
                    batch.append(ParsedRecord(parse_utterance(record, location, default_key), record, record))
                elif parsed_records := self._decoder.decode_records(record, location, origin):
                    batch += (
                        self._complete_mapping(mapper, parsed_records, is_first=not batch) if mapper else parsed_records
                    )
            except InvalidRecordError as error:
                self._reject_record(location, error, has_valid_records=bool(batch))
        return batch

    def _check_for_text(self, source_records: list[SourceRecord], batch: list[ParsedRecord]) -> None:
        """Record whether `batch` has the input's first text. Until then, sample the records for an error message."""
        if not self._has_read_text:
            self._has_read_text = any(parsed.utterance.text is not None for parsed in batch)
        if self._mapper and not self._has_read_text:
            self._sample_unmatched([source.value for source in source_records if source.error is None])

    def _complete_mapping(
        self, mapper: RecordMapper, parsed_records: list[ParsedRecord], *, is_first: bool
    ) -> list[ParsedRecord]:
        """Check and filter the utterances of one record, and release the record unless its columns are kept."""
        if is_first and not self._has_read_text:
            try:
                mapper.check_field_spelling(parsed_records[0].source)
            except InvalidRecordError as error:  # it would recur in every record
                raise TurnstreamError(str(error)) from None
        if mapper.rules.history:
            message_count = len(parsed_records)
            parsed_records = self._history_filter.drop_resent_messages(parsed_records)
            self._notices["messages dropped as repeats of the previous record"] += message_count - len(parsed_records)
        if self._keep_columns and mapper.rules.each:
            flatten_sources(parsed_records, mapper)
        for parsed in parsed_records:
            parsed.item = None
            if not self._keep_columns:
                parsed.source = {}
        return parsed_records

    def _sample_unmatched(self, records: list[Any]) -> None:
        if self._unmatched.count < MAX_SAMPLE_RECORDS and not self._rejected_count:
            self._mapping_hint = self._mapping_hint or suggest_mapping(records)
        for record in records:
            self._unmatched.add(record)

    def _reject_record(self, location: str, error: InvalidRecordError, *, has_valid_records: bool) -> None:
        self._on_reject(escape_terminal_text(f"{self.path}, {location}: {error}"))
        self._rejected_count += 1
        is_leading = not (has_valid_records or self._has_read_text or self._skipped_count)
        if is_leading and self._rejected_count >= MAX_LEADING_INVALID_ROWS:
            message = f"{self.path} starts with {MAX_LEADING_INVALID_ROWS} invalid rows; does it need --mapping?"
            raise TurnstreamError(message) from None
