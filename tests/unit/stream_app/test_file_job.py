"""Tests of file labelling, in this process."""

import io

import pytest

from models.bundles.resolver import BundleSet
from models.bundles.starters import load_starter
from models.inference.duplicates import DuplicateFilter
from models.mapping.loader import load_mapper
from models.transcripts.reader import TranscriptReader
from stream_app.offline.file_job import FileJob, label_file
from stream_app.offline.writers import write_lines
from tests.support.data import parse_jsonl, write_jsonl
from tests.support.transcripts import read_transcript


def label_path(path, output_format="jsonl", mapping=None):
    """Return the output with all input columns, and the number of duplicates."""
    mapper = mapping and load_mapper(str(mapping))
    job = FileJob(
        bundles=BundleSet(load_starter("starter")),
        mapper=mapper,
        output_format=output_format,
        include_text=False,
        keep_columns=True,
        explain=False,
        process_count=1,
    )
    output = io.BytesIO()
    duplicate_count = label_file(job, TranscriptReader(str(path), mapper, keep_columns=True), output)
    return output.getvalue(), duplicate_count


def test_newest_first_file_is_labelled_in_time_order_and_written_in_input_order(tmp_path):
    texts = ["I need a cab", "For how many?", "Two."]
    for name in "abc":
        records = [{"conversation_id": name, "timestamp": index, "text": text} for index, text in enumerate(texts)]
        write_jsonl(tmp_path / f"{name}.jsonl", records[::-1] if name == "b" else records)
    labels = parse_jsonl(label_path(tmp_path)[0])
    assert [label["event_id"] for label in labels] == [f"{name}.jsonl, line {n}" for name in "abc" for n in (1, 2, 3)]
    results = [(label["text"], label["turn"], label["act_confidence"]) for label in labels]
    assert results[:3] == results[3:6][::-1] == results[6:]


def test_duplicates_are_counted_and_equal_those_of_training(tmp_path):
    utterance_ids = [0, 0, *range(1, 40), 0]
    path = write_jsonl(
        tmp_path / "a.jsonl", [{"conversation_id": 7, "utterance_id": n, "text": "Hi"} for n in utterance_ids]
    )
    output, duplicate_count = label_path(path)
    admitted = filter(DuplicateFilter().admit_utterance, read_transcript(path).utterances)
    assert [label["event_id"] for label in parse_jsonl(output)] == [utterance.event_id for utterance in admitted]
    assert duplicate_count == 1


def test_kept_columns_are_never_overwritten(tmp_path):
    (tmp_path / "mapping.yaml").write_text("each: parts\nkeep: {queue: item.id}")
    record = {
        "conversation_id": 7,
        "id": 1,
        "queue": 2,
        "parts": [{"id": 3, "text": "Hi", "topic": 4, "input_topic": 5}],
    }
    [label] = parse_jsonl(label_path(write_jsonl(tmp_path / "a.jsonl", [record]), mapping=tmp_path / "mapping.yaml")[0])
    assert [label[name] for name in ("record_id", "input_queue", "id", "input_input_topic", "input_topic")] == [
        1,
        2,
        3,
        4,
        5,
    ]


@pytest.mark.parametrize("output_format", ["jsonl", "csv"])
def test_deeply_nested_column_is_kept(tmp_path, output_format):
    nested = "[" * 1000 + "]" * 1000
    (tmp_path / "a.jsonl").write_text(f'{{"conversation_id": 7, "text": "Hi", "deep": {nested}}}')
    assert nested.encode() in label_path(tmp_path / "a.jsonl", output_format)[0]


def test_terminal_gets_no_control_characters():
    terminal = io.BytesIO()
    terminal.isatty = lambda: True
    write_lines(['"a\x1b[2J\x9b\r"\r\n'.encode()], terminal)
    assert terminal.getvalue() == b'"a\\u001b[2J\\u009b\\u000d"\r\n'
