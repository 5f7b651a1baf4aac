"""Records that are rejected or deferred so that the worker continues in bounded memory."""

import asyncio
from unittest.mock import Mock

import orjson
import pytest

from stream_app.kafka.record_batches import TRUNCATED_HEADER
from stream_app.pipeline import deserializer
from stream_app.pipeline.deserializer import RecordDeserializer
from stream_app.settings import Settings
from tests.unit.stream_app.fakes import make_record

VALID_VALUE = b'{"conversation_id": "a", "text": "Hello"}'


@pytest.fixture
def deserialize_values(tmp_path):
    def deserialize(mapping, values, *args, **settings):
        (tmp_path / "mapping.yaml").write_text(mapping)
        record_deserializer = RecordDeserializer(Settings(mapping=str(tmp_path / "mapping.yaml"), **settings))
        records = [make_record(offset, orjson.dumps(value), b"a") for offset, value in enumerate(values)]
        return asyncio.run(record_deserializer.deserialize_batch(records, *args))

    return deserialize


@pytest.mark.parametrize(("error_type", "expected_reason"), [(KeyError, "wrong_type"), (MemoryError, "too_large")])
def test_unexpected_exception_rejects_only_its_record(error_type, expected_reason, monkeypatch):
    monkeypatch.setattr(deserializer, "parse_json_record", Mock(side_effect=[error_type("secret"), {"text": "Hi"}]))
    records = [make_record(offset, VALID_VALUE, b"a") for offset in range(2)]
    batch = asyncio.run(RecordDeserializer(Settings()).deserialize_batch(records))
    [rejected] = batch.rejected_records
    assert rejected.error.reason == expected_reason
    assert str(rejected.error) == f"decoding failed with {error_type.__name__}"
    assert [utterance.offset for utterance in batch.utterances] == [1]


def test_truncated_record_is_rejected():
    record = make_record(0, VALID_VALUE, headers=[TRUNCATED_HEADER])
    [rejected] = asyncio.run(RecordDeserializer(Settings()).deserialize_batch([record])).rejected_records
    assert rejected.error.reason == "too_large"


def test_mapped_field_with_other_case_is_rejected(deserialize_values):
    values = [{"body": "Hi", "author": "x"}, {"body": "Hi", "Author": "x"}, {"body": "Hi"}] * 2
    batch = deserialize_values("text: body\nspeaker: author", values)
    assert [rejected.record.offset for rejected in batch.rejected_records] == [1, 4]
    assert "reads `author`, but the records have `Author`" in str(batch.rejected_records[0].error)
    assert len(batch.utterances) == 4


@pytest.mark.parametrize(
    ("mapping", "rekey", "is_rejected"),
    [
        ("each: parts\ntext: item.body || body", False, True),
        ("each: parts\ntext: item\nconversation_id: item", True, True),
        ("each: parts\ntext: item\nconversation_id: item", False, False),
    ],
    ids=["repeated text", "forwarded copies", "no copies"],
)
def test_record_with_excessive_output_is_rejected(deserialize_values, mapping, rekey, is_rejected):
    value = {"body": "x" * 400_000, "parts": list(map(str, range(100)))}
    batch = deserialize_values(mapping, [value], rekey=rekey)
    assert [rejected.error.reason for rejected in batch.rejected_records] == (["too_large"] if is_rejected else [])


def test_records_after_the_output_limit_are_deferred(deserialize_values):
    batch = deserialize_values("each: parts\ntext: item", [{"parts": ["x" * 5000] * 2}] * 5, 20_000)
    assert [utterance.offset for utterance in batch.utterances] == [0, 0, 1, 1]
    assert [record.offset for record in batch.deferred_records] == [2, 3, 4]
