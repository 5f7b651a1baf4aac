"""Property tests: arbitrary bytes are either decoded or rejected with one of the project's own errors."""

import contextlib

import orjson
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from xxhash import xxh3_64_digest

from models.bundles.starters import load_starter
from models.errors import InvalidRecordError, TurnstreamError
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.inference.state import ConversationState, OpenSegment, deserialize_state, serialize_state
from models.mapping.decoder import RecordDecoder
from models.records.utterance import parse_json_record
from models.transcripts.reader import TranscriptReader

SEEDED_SETTINGS = settings(
    derandomize=True, database=None, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
MODEL = LoadedModel(load_starter("starter"))
FIELD_NAMES = st.sampled_from(["conversation_id", "text", "speaker", "utterance_id", "timestamp", "end"])
FIELD_VALUES = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.just([{}])
JSON_RECORDS = st.dictionaries(FIELD_NAMES, FIELD_VALUES).map(lambda fields: orjson.dumps({"text": "hi"} | fields))
OPEN_SEGMENT = OpenSegment("e", 0, "topic", "t", 5, "v", act_counts={"ask": 2})
SERIALIZED_STATE = serialize_state(ConversationState("v", b"ab", b"cd", 3, 1, OPEN_SEGMENT))
STATE_HEADER_BYTES = 9  # the format version and the checksum
FILE_FRAGMENTS = [
    b"conversation_id,text\n",
    b"c,",
    b'"',
    b"\n",
    b"\r",
    b"|",
    b"\x00",
    b"\xff",
    b"[",
    b"{",
    b"}",
    b"]",
    b",",
    b"x",
    b": ",
    b"0:01 --> 0",
    b"<v a>",
]


def replace_byte(data, index, replacement):
    return data[:index] + replacement + data[index + 1 :]


@pytest.mark.slow
@SEEDED_SETTINGS
@given(st.binary() | JSON_RECORDS, st.none() | st.binary())
@example(b'{"text": "hi"}', b"c")
def test_record_is_rejected_or_labelled(raw_record, key):
    try:
        [utterance] = RecordDecoder().decode_utterances(parse_json_record(raw_record), "e", key)
    except InvalidRecordError:
        return
    [result] = label_batches([UtteranceBatch([utterance], {})], MODEL)
    assert (orjson.loads(orjson.dumps(result.labels))[0] is None) == (utterance.text is None)
    conversation_id = utterance.conversation_id
    assert deserialize_state(result.states[conversation_id]) == result.conversations[conversation_id]


@SEEDED_SETTINGS
@given(st.integers(0, len(SERIALIZED_STATE) - 1), st.binary(max_size=4))
def test_corrupt_state_is_detected(index, replacement):
    modified_state = replace_byte(SERIALIZED_STATE, index, replacement)
    assert (deserialize_state(modified_state) is None) == (modified_state != SERIALIZED_STATE)


@SEEDED_SETTINGS
@given(st.integers(0, len(SERIALIZED_STATE) - STATE_HEADER_BYTES - 1), st.binary(max_size=4))
def test_corrupt_state_with_valid_checksum_does_not_crash(index, replacement):
    """Crash test: any exception fails it. A body that still decodes must also survive a round trip."""
    body = replace_byte(SERIALIZED_STATE[STATE_HEADER_BYTES:], index, replacement)
    state = deserialize_state(b"\x01" + xxh3_64_digest(body, 1) + body)
    if state is not None:
        assert deserialize_state(serialize_state(state)) == state


@SEEDED_SETTINGS
@given(
    st.sampled_from(["jsonl", "json", "csv", "txt", "vtt", "srt", "xlsx", "parquet", "jsonl.gz"]),
    st.lists(st.sampled_from(FILE_FRAGMENTS)).map(b"".join),
)
@example("csv", b"conversation_id,text\nc,x\n")
def test_arbitrary_file_does_not_crash_the_reader(tmp_path, extension, content):
    """Crash test: any exception other than `TurnstreamError` fails it. Reading continues after an invalid record."""
    path = tmp_path / f"chats.{extension}"
    path.write_bytes(content)
    rejections = []
    parsed_records = []
    with contextlib.suppress(TurnstreamError):
        for batch in TranscriptReader(str(path), on_reject=rejections.append):
            parsed_records += batch
    assert all(parsed.utterance.conversation_id for parsed in parsed_records)
    assert all(message.startswith(f"{path}, ") for message in rejections)
