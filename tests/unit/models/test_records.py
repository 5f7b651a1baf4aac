import gzip

import pytest

from models.errors import InvalidRecordError, TurnstreamError
from models.features.tokenization import MAX_TOKENS, TOKEN_ID_BYTES, Vocabulary, tokenize
from models.records.utterance import MAX_RECORD_BYTES, parse_json_record, parse_utterance
from models.transcripts.reader import TranscriptReader
from stream_app import Labeler
from tests.support.commands import run_command
from tests.support.data import DEMO_CHATS_PATH, index_by_turn, parse_jsonl

DEMO_DATA = DEMO_CHATS_PATH.read_bytes()


def test_ids_become_strings_and_conversation_id_defaults_to_the_key():
    assert parse_utterance({"conversation_id": 0, "text": ""}, "e").conversation_id == "0"
    assert parse_utterance({"text": "hi", "utterance_id": 7}, "e", b"7").utterance_id == "7"
    assert parse_utterance({"end": True}, "e", b"7").conversation_id == "7"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b'{"conversation_id": true, "text": "secret"}', "wrong_type"),
        (b'{"conversation_id": 123456789012345678901234567890, "text": "secret"}', "wrong_type"),
        (b'{"conversation_id": "c", "text": ["secret"]}', "wrong_type"),
        (b'{"conversation_id": "c", "text": "secret", "timestamp": {}}', "wrong_type"),
        (b'{"conversation_id": "' + b"c" * 513 + b'", "text": "secret"}', "too_large"),
        (b'{"text": "secret"}', "no_conversation"),
        (b'{"text": "secret', "not_json"),
        (b" " * (MAX_RECORD_BYTES + 1), "too_large"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_rejection_has_a_reason_and_omits_the_text(data, reason):
    with pytest.raises(InvalidRecordError) as exception_info:
        parse_utterance(parse_json_record(data), "e")
    assert exception_info.value.reason == reason
    assert "secret" not in str(exception_info.value)


def test_tokenizer_drops_only_whitespace():
    expected = ["what", "'s", "the", "café", "like", "?", "?", "👍", "酒", "店", "ok"]
    assert tokenize("What’s the CAFÉ like?? 👍 酒店ok") == expected
    assert tokenize("नमस्ते दुनिया") == ["नमस्ते", "दुनिया"]
    rows = Vocabulary([]).encode_batch(["", "👍", "👎", "你好", "再见", "a " * 9999])
    assert len(set(rows)) == len(rows)
    assert len(rows[-1]) == MAX_TOKENS * TOKEN_ID_BYTES


def test_reader_accepts_bom_crlf_blank_lines_and_gzip(tmp_path):
    (tmp_path / "windows.jsonl").write_bytes(b"\xef\xbb\xbf" + DEMO_DATA.replace(b"\n", b"\r\n\r\n").rstrip())
    (tmp_path / "compressed.JSONL.GZ").write_bytes(gzip.compress(DEMO_DATA))
    for path in tmp_path.iterdir():
        assert [record.fields for batch in TranscriptReader(str(path)) for record in batch] == parse_jsonl(DEMO_DATA)


def test_truncated_gzip_file_is_an_error(tmp_path):
    path = tmp_path / "truncated.jsonl.gz"
    path.write_bytes(gzip.compress(DEMO_DATA)[:-20])
    with pytest.raises(TurnstreamError, match="cannot read"):
        list(TranscriptReader(str(path)))


def test_label_command_reports_an_invalid_line_and_labels_the_rest():
    process = run_command("turnstream", "label", input=b"invalid\n" + DEMO_DATA, check=False)
    assert process.returncode == 1
    assert b"line 1: not JSON" in process.stderr
    assert index_by_turn(parse_jsonl(process.stdout)) == index_by_turn(Labeler().label(parse_jsonl(DEMO_DATA)))


def test_table_output_escapes_control_characters():
    record = b'{"conversation_id": "c", "text": "a\\u001b[2Jb\\nc"}'
    output = run_command("turnstream", "label", "--format", "table", input=record).stdout
    assert output.splitlines()[1].endswith(b"a [2Jb c")


@pytest.mark.slow
def test_label_command_does_not_overwrite_its_input(tmp_path):
    path = tmp_path / "chats.jsonl"
    path.write_bytes(DEMO_DATA)
    for input_path in (path, tmp_path):
        process = run_command("turnstream", "label", input_path, "--output", path, check=False)
        assert process.returncode == 1
        assert b"is also input" in process.stderr
    assert path.read_bytes() == DEMO_DATA


def test_speaker_names_ignore_case_and_surrounding_whitespace():
    records = parse_jsonl(DEMO_DATA)
    modified_records = [
        record | {"speaker": f" {record['speaker'].upper()}"} if index % 4 else record
        for index, record in enumerate(records)
    ]
    expected = [label["act_confidence"] for label in Labeler().label(records)]
    assert [label["act_confidence"] for label in Labeler().label(modified_records)] == expected


def test_invalid_record_advances_no_conversation():
    labeler = Labeler()
    valid_record = {"conversation_id": 7, "text": "Hello"}
    with pytest.raises(ValueError, match="record 1"):
        labeler.label([valid_record, {"conversation_id": 7}])
    assert labeler.label(valid_record)["turn"] == 0
    assert labeler.label({**valid_record, "conversation_id": "7"})["turn"] == 1
