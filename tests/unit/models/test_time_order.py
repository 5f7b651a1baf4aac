"""Tests of files whose timestamps run backwards."""

import json

import pytest

from models.transcripts import source
from tests.support.transcripts import read_transcript


@pytest.fixture
def read_order(tmp_path):
    """Return a function that gives the input indices of rows in the order in which they are read."""

    def read_indices(timestamps, conversation_ids=None):
        rows = zip(conversation_ids or "c" * len(timestamps), timestamps, strict=True)
        records = [
            {"conversation_id": name, "timestamp": time, "text": str(index)} for index, (name, time) in enumerate(rows)
        ]
        return list(map(int, read_transcript(tmp_path / "a.json", json.dumps(records)).texts))

    return read_indices


@pytest.mark.parametrize(
    "timestamps",
    [
        [9, 10, 11.5],
        ["9.5", "10.1", "100"],
        ["2027-01-04T12:00:00+02:00", "2027-01-04T10:30:00Z", "2027-01-04T11:00:00Z"],
        ["31/12/2026 23:59", "01/01/2027 00:01", "02/01/2027 00:00"],
        ["12/31/26 11:59 AM", "12/31/26 12:01 PM", "12/31/26 1:00 PM"],
        ["2027/1/4 上午11:59", "2027/1/4 下午12:01", "2027/1/4 下午1:00"],
        ["Thu Dec 31 22:10:47 +0000 2026", "Fri Jan 01 09:00:00 +0000 2027", "Mon Feb 01 08:00:00 +0000 2027"],
        ["4 janv. 2027 9:59", "4 janv. 2027 10:00", "4 janv. 2027 10:01"],
        ["9:59", "10:00", "10:01"],
        ["23:58:00", "23:59:00", "00:01:00"],
        ["12:58", "12:59", "1:00"],
        [1, None, 2],
        [1, 1, 2],
    ],
    ids=lambda timestamps: str(timestamps[0]),
)
def test_only_a_backward_conversation_is_reversed(read_order, timestamps):
    assert read_order(timestamps) == [0, 1, 2]
    assert read_order(timestamps[::-1]) == [2, 1, 0]


def test_one_late_timestamp_is_reported_and_keeps_the_input_order(read_order, tmp_path):
    assert read_order([1, 2, 4, 3, 5]) == [0, 1, 2, 3, 4]
    assert read_transcript(tmp_path / "a.json").notices.endswith("earlier than the previous one: 1")


def test_ambiguous_dates_keep_the_input_order(read_order):
    assert read_order(["02/01/2027", "01/02/2027"]) == [0, 1]


def test_shuffled_conversation_is_sorted(read_order):
    assert read_order([3, 1, 5, 2, 4]) == [1, 3, 0, 4, 2]


def test_newest_conversation_first_is_not_newest_turn_first(read_order):
    assert read_order([5, 6, 3, 4, 1, 2], "aabbcc") == [0, 1, 2, 3, 4, 5]


def test_conversation_with_equal_timestamps_follows_the_file(read_order):
    assert read_order([3, 2, 2, 1], "abba") == [3, 2, 1, 0]


def test_backward_conversation_in_a_later_batch_is_reversed(read_order, monkeypatch):
    monkeypatch.setattr(source, "BATCH_SIZE", 4)
    assert read_order([1, 2, 3, 4, 9, 8, 7, 6, 5], "aaaabbbbb") == [0, 1, 2, 3, 8, 7, 6, 5, 4]


def test_backward_file_with_one_turn_per_conversation_in_each_batch_is_reversed(read_order, monkeypatch):
    monkeypatch.setattr(source, "BATCH_SIZE", 300)
    assert read_order(range(600, 0, -1), [*range(300)] * 2) == [*range(300, 600), *range(300)]


def test_newest_first_text_ends_at_its_newest_turn(tmp_path):
    result = read_transcript(tmp_path / "a.txt", "[10:17] Ada: c\n[10:16] Bo: b\n[10:15] Ada: a\n")
    assert [(item.text, item.end) for item in result.utterances] == [("a", False), ("b", False), ("c", True)]


def test_offsets_may_restart_after_an_end(tmp_path):
    lines = [json.dumps({"segments": [{"start": 0, "text": a}, {"start": 5, "text": b}]}) for a, b in ("ab", "cd")]
    result = read_transcript(tmp_path / "a.jsonl", "\n".join(lines), "whisper")
    assert (result.texts, result.notices) == (list("abcd"), "")
