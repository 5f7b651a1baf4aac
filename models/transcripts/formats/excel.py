"""Excel workbooks.

calamine is faster than openpyxl, but it holds whole sheets, so a 2 MB workbook can exhaust memory and abort it.
"""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import openpyxl
import regex
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import MAX_ROW

from models.errors import TurnstreamError
from models.records.coercion import to_json_value
from models.transcripts.formats.table_rows import MAX_HEADER_SEARCH_ROWS, MAX_ROW_CHARACTERS, convert_rows
from models.transcripts.source import ReadContext, SourceRecord, batch_records
from models.transcripts.streams import CHUNK_BYTES, check_compression_method, check_compression_ratio

MAX_UNCOMPRESSED_BYTES = 2 << 30
MAX_COMPRESSION_RATIO = 100  # lower than for text, because parsed XML takes many times its size in memory
MAX_ELEMENT_TAGS = 500_000  # in one row, one string or the styles, each of which openpyxl parses whole
_ELEMENT_END = regex.compile(rb"</(?:\w{1,9}:)?(?:row|si)>|<(?:\w{1,9}:)?row [^<>]{0,200}/>")
_UNPARSED_PART = regex.compile(r"xl/(?:calcChain|pivot|media/|drawings/|embeddings/|model/|externalLinks/|comments)")


def read_excel(file: IO[bytes], context: ReadContext) -> Iterator[list[SourceRecord]]:
    """Yield batches of the rows of every visible sheet that has a text column."""
    try:
        _check_archive(zipfile.ZipFile(file), context.path)
        yield from _read_sheets(file, context)
    except TurnstreamError:
        raise
    except Exception as error:  # the errors of zipfile, the XML parser and openpyxl have no common base class
        raise TurnstreamError(
            f"{context.path} is corrupt, password-protected or in the legacy .xls format ({type(error).__name__}); "
            "save it as an unencrypted .xlsx workbook"
        ) from None


def _check_archive(archive: zipfile.ZipFile, path: str) -> None:
    if not any(name.startswith("xl/") for name in archive.namelist()):
        raise TurnstreamError(f"{path} is an archive or a document, not a workbook; unpack it, or save it as .txt")
    members = [member for member in archive.infolist() if not _UNPARSED_PART.match(member.filename)]
    total_bytes = sum(member.file_size for member in members)
    if total_bytes > MAX_UNCOMPRESSED_BYTES:
        raise TurnstreamError(
            f"the uncompressed size of {path} is over the limit of {MAX_UNCOMPRESSED_BYTES} bytes; save it as CSV"
        )
    check_compression_ratio(path, sum(member.compress_size for member in members), total_bytes, MAX_COMPRESSION_RATIO)
    for member in members:
        check_compression_method(member, path)
        with archive.open(member) as part:
            _check_element_sizes(part, path)


def _check_element_sizes(part: IO[bytes], path: str) -> None:
    tag_count = 0
    while chunk := part.read(CHUNK_BYTES):
        tag_count = 0 if _ELEMENT_END.search(chunk) else tag_count + chunk.count(b"<")
        if tag_count > MAX_ELEMENT_TAGS:
            raise TurnstreamError(
                f"{path} has a row, a string or styles over the limit of {MAX_ELEMENT_TAGS} XML tags; save it as CSV"
            )


def _read_sheets(file: IO[bytes], context: ReadContext) -> Iterator[list[SourceRecord]]:
    candidate_titles: list[str] = []  # for the error message
    has_header = False
    for sheet in _load_visible_sheets(file):
        rows = _iter_rows(sheet, context.path)
        leading_rows = list(islice(rows, MAX_HEADER_SEARCH_ROWS))
        # A single title is a header only in a sheet of one column; otherwise it is a heading above the table.
        min_title_count = 2 if any(len(list(filter(None, row.value))) > 1 for row in leading_rows) else 1
        for index, row in enumerate(leading_rows):
            titles = list(filter(None, row.value))
            location = f"{context.path}, {row.location}"
            header = context.columns.match_header(row.value, location) if len(titles) >= min_title_count else None
            if header:
                body_rows = _resize_rows(chain(leading_rows[index + 1 :], rows), len(header))
                for batch in batch_records(body_rows):
                    yield convert_rows(header, batch, context.columns)
                has_header = True
                break
            candidate_titles = max(candidate_titles, titles, key=len)
    if not has_header:
        raise context.columns.build_missing_header_error(context.path, candidate_titles)


def _load_visible_sheets(file: IO[bytes]) -> list[Any]:
    warnings.filterwarnings("ignore", module="openpyxl")  # they concern styles and extensions, which are not read
    workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


def _iter_rows(sheet: Any, path: str) -> Iterator[SourceRecord]:
    """Yield the rows that have cells. openpyxl yields an empty row for each row number that the file skips."""
    sheet.reset_dimensions()  # many programs write incorrect dimensions
    for row_number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if row_number > MAX_ROW:
            raise TurnstreamError(f"{path}, {sheet.title}: a row number is over Excel's limit of {MAX_ROW}")
        if values:
            cells = ["" if value is None else _format_cell(value) for value in values]
            character_count = sum(map(len, cells))
            if character_count > MAX_ROW_CHARACTERS:
                raise TurnstreamError(
                    f"{path}, {sheet.title} row {row_number}: over the limit of {MAX_ROW_CHARACTERS} characters"
                )
            yield SourceRecord(f"{sheet.title} row {row_number}", cells, size=character_count)


def _format_cell(value: Any) -> str:
    if not isinstance(value, str):
        return str(to_json_value(value))
    if "_x" not in value:
        return value
    # `_x000D_` escapes one UTF-16 code unit, so an emoji is two of them.
    return unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _resize_rows(rows: Iterator[SourceRecord], column_count: int) -> Iterator[SourceRecord]:
    """Pad or truncate each row to `column_count` cells. Cells to the right of the header are not table data."""
    padding = [""] * column_count
    for row in rows:
        yield SourceRecord(row.location, (row.value + padding)[:column_count], size=row.size + column_count)
