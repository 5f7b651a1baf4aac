"""Tests of the transcript file formats."""

import csv
import datetime
import gzip
import io
import json

import openpyxl
import orjson
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings, strategies

from models.errors import TurnstreamError
from models.io.escaping import escape_cell, unescape_cells
from models.transcripts.formats import json_array
from models.transcripts.reader import TranscriptReader
from tests.support.commands import run_command
from tests.support.data import parse_jsonl
from training.data.corpus import read_corpus

TURNS = [("Customer", 'A table at 7:30, "inside"?'), ("Dr. Ada Lee", "See https://example.com"), ("Customer", "42")]
RECORDS = [{"conversation_id": "7", "speaker": speaker, "text": text} for speaker, text in TURNS]


def build_workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Nothing", "here"])
    sheet = workbook.create_sheet("Chats")
    for row in (["January"], [], [None, "Conversation ID", "Speaker", "TEXT"]):
        sheet.append(row)
    for speaker, text in TURNS:
        sheet.append([None, 7.0, speaker, int(text) if text.isdigit() else text, None, "a note"])
        sheet.append([])
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def build_parquet():
    table = pyarrow.Table.from_pylist([record | {"conversation_id": 7.0} for record in RECORDS])
    file = io.BytesIO()
    pyarrow.parquet.write_table(table.rename_columns(["ConversationId", "speaker", "Text"]), file)
    return file.getvalue()


def build_delimited(delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([RECORDS[0], *map(dict.values, RECORDS)])
    return file.getvalue().encode()


CONTENT_BY_EXTENSION = {
    "jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS).encode(),
    "json": json.dumps(RECORDS, indent=1).encode(),
    "csv": build_delimited(","),
    "tsv": build_delimited("\t"),
    "xlsx": build_workbook(),
    "parquet": build_parquet(),
    "txt": b'[10:15] Customer: A table at 7:30,\n"inside"?\n\nDr. Ada Lee (10:16 PM): See\n'
    b"https://example.com\nCustomer:42",
    "vtt": b"WEBVTT - a call\n\nNOTE by a program\n\n1\n00:01.000 --> 00:02.000 align:left\n"
    b"<v.loud Customer>A table at 7:30,\n&quot;<i>inside</i>&quot;?</v>\n"
    b"<v Dr. Ada Lee>See https://example.com\n2\n00:00:03.000 --> 00:00:04.000\nCustomer: 42\n",
}
SUBRIP_CONTENT = (
    b"\xef\xbb\xbf1\r\n00:00:01,000 --> 00:00:02,500\r\n"
    b'Customer: A table at 7:30,\r\n"<i>inside</i>"?\r\n\r\n'
    b"2\r\n00:00:03,000 --> 00:00:04,000 X1:10 X2:90 Y1:10 Y2:20\r\n"
    b'<font color="#ff0000">Dr. Ada Lee: See https://example.com</font>\r\n'
    b"3\r\n01:00:05,250 --> 01:00:06,000\r\n42\r\n"
)


def read_utterances(path):
    return [parsed.utterance for batch in TranscriptReader(str(path)) for parsed in batch]


def read_turns(path):
    return [(utterance.conversation_id, utterance.speaker, utterance.text) for utterance in read_utterances(path)]


@pytest.mark.parametrize("extension", CONTENT_BY_EXTENSION)
def test_format_is_read_uncompressed_and_gzipped(tmp_path, extension):
    content = CONTENT_BY_EXTENSION[extension]
    (tmp_path / f"7.{extension}").write_bytes(content)
    (tmp_path / f"7.{extension.upper()}.gz").write_bytes(gzip.compress(content))
    assert read_turns(tmp_path) == [("7", *turn) for turn in TURNS] * 2


@pytest.mark.slow
@pytest.mark.parametrize("extension", CONTENT_BY_EXTENSION)
def test_format_is_detected_on_standard_input(extension):
    content = CONTENT_BY_EXTENSION[extension]
    result = run_command(
        "turnstream", "label", "--text", input=gzip.compress(content) if extension == "csv" else content
    )
    assert [(label["speaker"], label["text"]) for label in parse_jsonl(result.stdout)] == TURNS


@pytest.mark.parametrize("name", ["call.srt", "call.SRT.gz"])
def test_subrip_cues_become_utterances(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(gzip.compress(SUBRIP_CONTENT) if name.endswith(".gz") else SUBRIP_CONTENT)
    assert read_turns(path) == [("call", *TURNS[0]), ("call", *TURNS[1]), ("call", None, "42")]
    assert [(utterance.event_id, utterance.timestamp, utterance.end) for utterance in read_utterances(path)] == [
        ("line 2", "00:00:01,000", False),
        ("line 7", "00:00:03,000", False),
        ("line 10", "01:00:05,250", True),
    ]


def test_files_in_subdirectories_get_distinct_conversation_ids(tmp_path):
    for name in ("a/call.txt", "b/deep/call.txt", "call.txt", "__MACOSX/call.txt", ".git/call.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("Ada: Hi\n")
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    utterances = read_utterances(tmp_path)
    assert [utterance.conversation_id for utterance in utterances] == ["a/call", "b/deep/call", "call"]
    assert len({utterance.event_id for utterance in utterances}) == 3


@pytest.mark.parametrize("name", ["a.pq", "a.parquet.gzip", "a.parquet.gz", "000000_0"])
def test_parquet_is_detected_regardless_of_extension(tmp_path, name):
    (tmp_path / name).write_bytes(CONTENT_BY_EXTENSION["parquet"])
    assert [(utterance.speaker, utterance.text) for utterance in read_utterances(tmp_path / name)] == TURNS


def test_timestamps_are_preserved(tmp_path):
    timestamp = datetime.datetime(2027, 1, 4, 10, 15)
    timestamps = pyarrow.array([timestamp], pyarrow.timestamp("ns"))
    pyarrow.parquet.write_table(
        pyarrow.table({"conversation_id": [1], "text": [None], "timestamp": timestamps}), tmp_path / "a.parquet"
    )
    for extension in ("txt", "vtt"):
        (tmp_path / f"b.{extension}").write_bytes(CONTENT_BY_EXTENSION[extension])
    expected = [timestamp.isoformat(), "10:15", "10:16 PM", None, "00:01.000", "00:01.000", "00:00:03.000"]
    assert [utterance.timestamp for utterance in read_utterances(tmp_path)] == expected


def test_json_array_is_read_across_buffer_boundaries(tmp_path, monkeypatch):
    monkeypatch.setattr(json_array, "MIN_READ_CHARACTERS", 7)
    path = tmp_path / "a.json"
    path.write_text(json.dumps(RECORDS * 3, indent=1))
    assert [utterance.text for utterance in read_utterances(path)] == [text for _, text in TURNS] * 3


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", CONTENT_BY_EXTENSION["json"].replace(b'"42"', b"oops"), "line 15: not JSON"),
        ("a.json", CONTENT_BY_EXTENSION["json"][:-1], "may be truncated"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.xlsx", CONTENT_BY_EXTENSION["xlsx"][:-100], "is corrupt"),
        ("a.parquet", CONTENT_BY_EXTENSION["parquet"][:-10], "as Parquet"),
        ("a.srt", b"\r\n", "has no cues"),
        ("a.csv", b"Ticket,Message\n1,Hi\n", "no header with `text`.* found Ticket, Message"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_file_is_rejected_with_the_cause(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(TurnstreamError, match=message):
        read_utterances(tmp_path / name)


def test_json_array_with_jsonl_extension_is_read(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(CONTENT_BY_EXTENSION["json"])
    assert len(read_utterances(tmp_path)) == 3


def read_csv_turns(directory, content):
    path = directory / "chats.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_turns(path)


@pytest.mark.parametrize(
    "text",
    [
        'conversation_id,speaker,text\n007,agent,"Well; ""yes"", it\nis"\n007,,\n',
        "\ufeffsep=;\r\nChats, January;;\r\n\r\n"
        'Conversation ID;Speaker;TEXT;\r\n007;agent;"Well; ""yes"", it\nis";\r\n;;\r\n007;;',
        'text\tconversationId\tspeaker\n"Well; ""yes"", it\nis"\t007 \t agent\ntext\tconversationId\tspeaker\n\t007\n',
    ],
)
def test_csv_dialects_give_the_same_turns(tmp_path, text):
    assert read_csv_turns(tmp_path, text) == [("007", "agent", 'Well; "yes", it\nis'), ("007", None, "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("conversation_id,text\n1,ok\n1,oh, no\n", "line 3: 3 cells under 2 columns"),
        ('conversation_id,text\n1,"open\n2,swallowed\n', "line 2: .* unpaired"),
        ("id,message\n1,hi\n", "no header"),
        ("conversation_id,text,Text\n", "appears twice"),
    ],
)
def test_ambiguous_csv_is_rejected_with_the_cause(tmp_path, text, message):
    with pytest.raises(TurnstreamError, match=message):
        read_csv_turns(tmp_path, text)


@settings(derandomize=True, database=None)
@given(strategies.text("'=+-@ \ta1"))
def test_escaped_cell_is_not_a_formula_and_round_trips(cell):
    assert not escape_cell(cell).lstrip().startswith(("=", "+", "-", "@"))
    assert unescape_cells([escape_cell(cell)]) == [cell]


def test_switchboard_directory_is_read(tmp_path):
    (tmp_path / "1.txt").write_bytes(b'\xef\xbb\xbfA|Okay, so,|fo_o_fw_"_by_bc\r\n\r\nB | Or? | qy\r\n')
    (tmp_path / "2.txt").write_text("B|Uh-huh.|b\n")
    conversations = read_corpus(str(tmp_path), ["act"]).conversations
    assert [[(turn.text, turn.speaker, turn.act) for turn in turns] for turns in conversations] == [
        [("Okay, so,", "A", 'fo_o_fw_"_by_bc'), ("Or?", "B", "qy")],
        [("Uh-huh.", "B", "b")],
    ]


def test_sgd_directory_is_read(tmp_path):
    def build_turn(speaker, **acts_by_service):
        frames = [
            {"service": name, "actions": [{"act": act} for act in acts]} for name, acts in acts_by_service.items()
        ]
        return {"speaker": speaker, "utterance": "words", "frames": frames}

    turns = [
        build_turn("USER", Hotels_1=["INFORM", "INFORM_INTENT"]),
        build_turn("SYSTEM", Hotels_1=["OFFER_INTENT"]),
        build_turn("USER", Hotels_1=["SELECT"], RentalCars_2=["REQUEST"]),
        build_turn("SYSTEM", RentalCars_2=["REQ_MORE"]),
        build_turn("USER", RentalCars_2=["THANK_YOU", "NEGATE"]),
    ]
    (tmp_path / "dialogues_001.json").write_bytes(orjson.dumps([{"dialogue_id": "1_0", "turns": turns}]))
    (tmp_path / "schema.json").write_bytes(b'[{"service_name": "Hotels_1"}]')
    corpus = read_corpus(str(tmp_path), ["act", "topic"])
    assert [(turn.speaker, turn.act, turn.topic) for turn in corpus.turns] == [
        ("customer", "request", "hotels"),
        ("agent", "offer", "hotels"),
        ("customer", "question", "rentalcars"),
        ("agent", "anything_else", "rentalcars"),
        ("customer", "decline", "rentalcars"),
    ]
