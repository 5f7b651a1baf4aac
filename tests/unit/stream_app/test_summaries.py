import csv
import io

import jsonschema
import orjson
import pandas
import polars
import pytest
from click.testing import CliRunner

from models.records.events import build_json_schema
from stream_app import Labeler
from stream_app.cli import main
from tests.support.data import generate_conversations, parse_jsonl, write_jsonl

RECORDS = generate_conversations(6) + generate_conversations(6, seed=1, end=False)


def index_by_conversation(summaries):
    return {summary["conversation_id"]: {**summary, "event_id": None} for summary in summaries}


def run_label(*arguments):
    return CliRunner().invoke(main, ["label", "--summaries", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def expected():
    return index_by_conversation(Labeler().summarize(RECORDS))


def test_end_of_input_closes_open_conversations(expected):
    assert expected.keys() == {record["conversation_id"] for record in RECORDS}
    assert sum(summary["turn_count"] for summary in expected.values()) == len(RECORDS)


def test_summarize_is_independent_of_labelled_conversations(expected):
    labeler = Labeler()
    labeler.label(RECORDS[:5])
    assert index_by_conversation(labeler.summarize(RECORDS)) == expected


def test_spilled_states_are_summarized_once(expected, monkeypatch):
    monkeypatch.setattr("models.io.state_store.MAX_IN_MEMORY_STATES", 4)
    monkeypatch.setattr("stream_app.offline.summaries.BATCH_SIZE", 7)
    summaries = Labeler().summarize(RECORDS)
    assert len(summaries) == len(expected)
    assert index_by_conversation(summaries) == expected


@pytest.mark.parametrize("library", [pandas, polars])
def test_data_frame_has_one_row_for_each_conversation(expected, library):
    frame = Labeler().summarize(library.DataFrame(RECORDS))
    assert isinstance(frame, library.DataFrame)
    assert dict(zip(frame["conversation_id"], frame["turn_count"], strict=True)) == {
        conversation_id: summary["turn_count"] for conversation_id, summary in expected.items()
    }
    assert sum(frame["act_counts"][0].values()) == frame["turn_count"][0]


@pytest.mark.slow
def test_label_command_writes_the_same_summaries_in_each_format(expected, tmp_path):
    path = write_jsonl(tmp_path / "input.jsonl", RECORDS)
    summaries = parse_jsonl(run_label(path).stdout_bytes)
    assert index_by_conversation(summaries) == expected
    for summary in summaries:
        jsonschema.validate(summary, orjson.loads(build_json_schema("summary")))
    rows = list(csv.DictReader(io.StringIO(run_label(path, "--format", "csv").stdout_bytes.decode("utf-8-sig"))))
    assert [orjson.loads(row["act_counts"]) for row in rows] == [summary["act_counts"] for summary in summaries]
    run_label(path, "--output", tmp_path / "output.parquet")
    frame = polars.read_parquet(tmp_path / "output.parquet")
    assert frame["turn_count"].to_list() == [summary["turn_count"] for summary in summaries]
    assert len(run_label(path, "--format", "table").stdout.splitlines()) == 1 + len(summaries)
    assert "cannot be combined" in run_label(path, "--text").stderr


@pytest.mark.slow
def test_sharded_summaries_equal_those_of_one_process_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_app.offline.sharding.SHARDING_THRESHOLD", 60)
    monkeypatch.setattr("models.transcripts.streams.CHUNK_BYTES", 4000)
    records = RECORDS + generate_conversations(3)  # duplicates, including those that end a conversation
    summaries = parse_jsonl(run_label(write_jsonl(tmp_path / "input.jsonl", records), "--processes", 2).stdout_bytes)
    expected_summaries = Labeler().summarize(records)
    assert [summary | {"event_id": None} for summary in summaries] == [
        summary | {"event_id": None} for summary in expected_summaries
    ]


def test_summaries_are_ordered_by_end_and_then_by_last_utterance():
    records = [{"conversation_id": name.lower(), "text": "Hi", "end": name.isupper()} for name in "abcdBAaCd"]
    assert [summary["conversation_id"] for summary in Labeler().summarize(records)] == list("bacad")
