"""Tests of the limits on input files. Each oversized file is small on disk."""

import gzip
import io
import random
import tracemalloc
import zipfile

import openpyxl
import pytest

from models.errors import TurnstreamError
from models.io import state_store
from models.io.yaml_nodes import read_yaml
from models.mapping.loader import load_mapper
from models.transcripts.history import HistoryFilter
from tests.support.transcripts import read_transcript

MEBIBYTE = 1 << 20


def build_workbook(extra_rows, sheet_title="Chats"):
    workbook = openpyxl.Workbook()
    workbook.active.append(["conversation_id", "text"])
    original = io.BytesIO()
    workbook.save(original)
    modified = io.BytesIO()
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(modified, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            content = source.read(name).replace(b"</sheetData>", extra_rows + b"</sheetData>")
            target.writestr(name, content.replace(b'name="Sheet"', f'name="{sheet_title}"'.encode()))
    return modified.getvalue()


@pytest.mark.parametrize("extension", ["csv", "txt", "vtt", "json", "jsonl"])
def test_compressed_long_line_is_refused(tmp_path, extension):
    content = gzip.compress(b'{"text": "') + gzip.compress(b"a" * MEBIBYTE) * 1000
    with pytest.raises(TurnstreamError, match="over the limit"):
        read_transcript(tmp_path / f"a.{extension}.gz", content)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (b'<row r="4000000000"><c><v>1</v></c></row>', "a row number is over Excel's limit"),
        (b"<row>" + b"<c/>" * (2 * MEBIBYTE) + b"</row>", "XML tags"),
        (b"<row></row>" * (2 * MEBIBYTE), "times its size"),
    ],
    ids=["row number", "wide row", "compression ratio"],
)
def test_oversized_workbook_is_refused(tmp_path, rows, message):
    with pytest.raises(TurnstreamError, match=message):
        read_transcript(tmp_path / "a.xlsx", build_workbook(rows))


@pytest.mark.slow
def test_compressed_blank_lines_are_refused(tmp_path):
    with pytest.raises(TurnstreamError, match="times its size"):
        read_transcript(tmp_path / "a.jsonl.gz", gzip.compress(b"\n" * MEBIBYTE) * 1000)


def test_archive_with_an_extreme_compression_ratio_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jsonl", b"\n" * (20 * MEBIBYTE))
    with pytest.raises(TurnstreamError, match="times its size"):
        read_transcript(tmp_path / "a.zip")


def test_deeply_nested_yaml_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("text: " + "[" * 5000)
    with pytest.raises(TurnstreamError, match="limit of 32 levels"):
        read_yaml(str(tmp_path / "a.yaml"))


def test_each_does_not_copy_the_record_for_every_element():
    record = dict.fromkeys(map(str, range(5000)), 0) | {"messages": [{"role": "user", "content": "Hi"}] * 500}
    mapper = load_mapper("messages")
    tracemalloc.start()
    parsed_records = mapper.map_record(record, "e", b"key")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(parsed_records) == 500
    assert peak_bytes < 4 * MEBIBYTE  # one copy per element takes 50


def test_histories_over_the_memory_limit_still_drop_resent_messages(monkeypatch):
    monkeypatch.setattr(state_store, "MAX_IN_MEMORY_STATES", 4)
    mapper = load_mapper("messages")
    history_filter = HistoryFilter()
    conversation_ids = list(range(20))
    for message_count in (1, 2, 3):
        random.Random(message_count).shuffle(conversation_ids)
        for conversation_id in conversation_ids:
            record = {
                "conversation_id": conversation_id,
                "messages": [{"role": "user", "content": "Hi"}] * message_count,
            }
            assert len(history_filter.drop_resent_messages(mapper.map_record(record, "e"))) == 1
    assert history_filter._histories.in_memory_count <= 4


def test_messages_have_no_escape_sequences_from_names(tmp_path):
    rows = b'<row r="2"><c r="B2"><v>1</v></c></row>'
    result = read_transcript(tmp_path / "a\x1b[2J.xlsx", build_workbook(rows, sheet_title="b\x9b2J"))
    assert "a [2J.xlsx, b 2J row 2" in result.rejections[0]
    with pytest.raises(TurnstreamError, match=r"c \[2J.srt has no cues"):
        read_transcript(tmp_path / "c\x1b[2J.srt", "")
