"""Tests of tables and records as spreadsheets and data frames save them, of encodings and of archives."""

import io
import json
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from models.errors import TurnstreamError
from models.transcripts import streams
from models.transcripts.formats import delimited
from tests.support.transcripts import read_transcript


@pytest.fixture
def read_csv(tmp_path):
    return lambda content, **options: read_transcript(tmp_path / "chats.csv", content, **options)


def build_archive(contents_by_name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2.5"], [False, False]),
        (["00:00:01", "00:00:02"], [False, False]),
        (["0", "1"], [False, True]),
        (["0.0", "1.0"], [False, True]),
        (["No", "TRUE"], [False, True]),
    ],
)
def test_end_column_is_a_flag_or_a_time(read_csv, cells, expected):
    result = read_csv("end,text\n" + "".join(f"{cell},Hi\n" for cell in cells))
    assert [utterance.end for utterance in result.utterances] == expected


def test_json_from_a_data_frame_is_read(tmp_path):
    content = '{"conversation_id": 7.0, "text": null, "end": 1}\n{"conversation_id": 7, "text": "Hi", "end": 2.5}\n'
    utterances = read_transcript(tmp_path / "a.jsonl", content).utterances
    assert [(item.conversation_id, item.text, item.end) for item in utterances] == [
        ("7", "", False),
        ("7", "Hi", False),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "speaker,text\nAda,Hi\n"),
        ("a.csv", "Text\nHi\n"),
        ("a.jsonl", '{"text": "Hi"}'),
        ("a.txt", "text\tx\nHi\t"),
    ],
)
def test_file_without_conversation_ids_is_one_conversation(tmp_path, name, content):
    [utterance] = read_transcript(tmp_path / name, content).utterances
    assert (utterance.conversation_id, utterance.text) == ("a", "Hi")


@pytest.mark.parametrize("title", ["Session ID", "ticket_no", "dialogue"])
def test_conversation_ids_under_another_name_are_not_ignored(read_csv, tmp_path, title):
    with pytest.raises(TurnstreamError, match=f"has `{title}` but no `conversation_id`"):
        read_csv(f"{title},text\n1,Hi\n2,Ho\n")
    (tmp_path / "one.yaml").write_text("conversation_id: null")
    assert len(read_csv(None, mapping=tmp_path / "one.yaml").texts) == 2


def test_row_without_the_id_that_other_rows_have_is_rejected(read_csv):
    result = read_csv("conversation_id,text\n,Hi\n1,Ho\n")
    assert (result.texts, len(result.rejections)) == (["Ho"], 1)


def test_float_ids_are_integers(read_csv):
    utterances = read_csv("conversation_id,text\n7,a\n7.0,b\n7.10,c\n070,d\n").utterances
    assert [utterance.conversation_id for utterance in utterances] == ["7", "7", "7.10", "070"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1.23457E+17", [None] * 3),
        ("1,23457E+17", [None] * 3),
        ("123456789012345000", ["123456789012345000", None] * 2),
    ],
)
def test_rounded_utterance_ids_make_no_duplicates(read_csv, cell, expected):
    result = read_csv("conversation_id;utterance_id;text\n" + "".join(f"c;{cell};{text}\n" for text in "aba"))
    assert [utterance.utterance_id for utterance in result.utterances] == expected[:3]


def test_rounded_conversation_ids_are_refused(read_csv):
    with pytest.raises(TurnstreamError, match="rounded `conversation_id`"):
        read_csv("conversation_id,text\n1.23457E+17,Hi\n")


def test_binary_ids_stay_distinct(tmp_path):
    table = pyarrow.table({"conversation_id": [b"\x80\x01", b"\x81\x01", b"c-7"], "text": [b"Hi"] * 3})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    utterances = read_transcript(tmp_path / "a.parquet").utterances
    assert [(item.conversation_id, item.text) for item in utterances] == [("8001", "Hi"), ("8101", "Hi"), ("c-7", "Hi")]


@pytest.mark.parametrize("block_characters", [1, 1 << 18])
@pytest.mark.parametrize("row", ['1,"the "Blue" room"', '1,"never closed', '1,"closed by a later row'])
def test_stray_quote_costs_one_row(read_csv, monkeypatch, block_characters, row):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block_characters)
    last_text = 'a 5"' if "later" in row else "end"
    result = read_csv("conversation_id,text\n" + "1,ok\n" * 20 + f'1,"a,\nb"\n{row}\n1,next\n1,{last_text}\n')
    assert result.texts == ["ok"] * 20 + ["a,\nb", "next", last_text]
    assert [message.split(", ")[1][:25] for message in result.rejections] == ["line 24: a quotation mark"]


def test_unpaired_quotes_in_a_tsv_are_text(read_csv):
    texts = ['"Blue" room', '"open', 'a 5"']
    assert read_csv("conversation_id\ttext\n" + "".join(f"1\t{text}\n" for text in texts)).texts == texts


def test_single_column_is_read_with_a_mapping(read_csv, tmp_path):
    (tmp_path / "body.yaml").write_text("text: body")
    assert read_csv('Body\nHi, Bo\n"A; b"\n', mapping=tmp_path / "body.yaml").texts == ["Hi, Bo", "A; b"]


def test_escaped_characters_in_a_workbook_are_decoded(tmp_path):
    workbook = openpyxl.Workbook()
    for text in ("text", "a_x000D_\nb _xD83D__xDE00_"):
        workbook.active.append([text])
    workbook.save(tmp_path / "a.xlsx")
    assert read_transcript(tmp_path / "a.xlsx").texts == ["a\r\nb 😀"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Très bien, à bientôt"),
        ("cp1252", "I’d pay £5"),
        ("cp1251", "Мне нужен столик на двоих"),
        ("cp932", "テーブルをお願いします。"),
        ("utf-16", "Café 👍"),
        ("utf-8", "Café 👍"),
    ],
)
def test_encoding_is_detected_at_the_first_non_ascii_line(read_csv, monkeypatch, encoding, text):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 4001)
    result = read_csv(("conversation_id;text\n" + f"1;{'plain ' * 100}\n" * 120 + f"1;{text}\n").encode(encoding))
    assert result.texts[-1] == text
    assert (f"read as {encoding}" in result.notices) == encoding.startswith("cp")


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16-le"])
def test_encoding_option_overrides_detection(read_csv, encoding):
    assert read_csv("speaker;text\nAda;Dzień dobry\n".encode(encoding), encoding=encoding).texts == ["Dzień dobry"]


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        ("speaker,text\nAda,café\nBo,caf".encode() + b"\xe9\n", None, "not valid utf-8 text; pass --encoding"),
        ("speaker,text\nAda,Hi\n".encode("utf-16-le"), None, "needs an --encoding"),
        (b"speaker,text\n", "rot13", "not a text encoding"),
    ],
)
def test_undecodable_text_is_refused(read_csv, content, encoding, message):
    with pytest.raises(TurnstreamError, match=message):
        read_csv(content, encoding=encoding)


def test_archive_is_read_like_a_directory(tmp_path):
    contents_by_name = {
        "b/call.txt": "Ada: Hi\n",
        "a.jsonl": json.dumps({"conversation_id": "c", "text": "Ho"}),
        "b/photo.JPG": "\0",
        "__MACOSX/._a.jsonl": "\0",
    }
    for name, content in contents_by_name.items():
        (tmp_path / "export" / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "export" / name).write_text(content)
    result = read_transcript(tmp_path / "export.zip", build_archive(contents_by_name))
    assert result == read_transcript(tmp_path / "export")
    assert (result.texts, result.notices) == (["Ho", "Hi"], "attachments skipped: 1")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", build_archive({"inner.zip": build_archive({"a.txt": "Ada: Hi"})}), "unpack it"),
        ("a.docx", build_archive({"[Content_Types].xml": "<a/>"}), "save it as .txt"),
        ("a.zip", build_archive({"a.txt": "Ada: Hi"})[:-30], "cannot read"),
    ],
    ids=["nested", "document", "truncated"],
)
def test_unreadable_archive_is_refused(tmp_path, name, content, message):
    with pytest.raises(TurnstreamError, match=message):
        read_transcript(tmp_path / name, content)


def test_parquet_of_text_cells_and_decimal_ids_reads_like_csv(tmp_path):
    columns = {
        "conversation_id": pyarrow.array([Decimal(7), None, Decimal(7)], pyarrow.decimal128(38, 10)),
        "text": ["Hi", " ", "Bye"],
        "end": ["", "", " True"],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    result = read_transcript(tmp_path / "a.parquet")
    assert [(each.conversation_id, each.text, each.end) for each in result.utterances] == [
        ("7", "Hi", False),
        ("7", "Bye", True),
    ]
    assert result.rejections == []
