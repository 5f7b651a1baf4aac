"""Tests of the less common payloads of each vendor. `tests/fixtures/feeds` has the common ones."""

import json

import pytest

from models.errors import TurnstreamError
from models.mapping.decoder import RecordDecoder
from models.mapping.loader import load_mapper
from tests.support.data import FEED_PATHS
from tests.support.transcripts import read_transcript


def build_transcribe_word(start, content):
    return {"start_time": start, "alternatives": [{"content": content}]}


def build_message(role, content):
    return {"role": role, "content": content}


TRANSCRIBE_ITEMS = [
    build_transcribe_word("0.1", "Hi"),
    build_transcribe_word("0.5", "Bo"),
    {"type": "punctuation", "alternatives": [{"content": "."}]},
    build_transcribe_word("1.0", "Yes"),
]
TRANSCRIBE_SPEAKERS = [
    {"speaker_label": "spk_0", "items": [{"start_time": "0.1"}, {"start_time": "0.5"}]},
    {"speaker_label": "spk_1", "items": [{"start_time": "1.0"}]},
]
DEEPGRAM_WORDS = [
    {"word": "hi", "punctuated_word": "Hi.", "start": 0, "speaker": 0},
    {"word": "yes", "start": 1, "speaker": 1},
]
PAYLOADS = [
    (
        "transcribe",
        {"jobName": "j", "results": {"items": TRANSCRIBE_ITEMS, "speaker_labels": {"segments": TRANSCRIBE_SPEAKERS}}},
        [("spk_0", "Hi Bo."), ("spk_1", "Yes")],
    ),
    ("transcribe", {"jobName": "j", "results": {"items": TRANSCRIBE_ITEMS}}, [(None, "Hi Bo."), (None, "Yes")]),
    ("transcribe", {"UtteranceEvent": {"ParticipantRole": "AGENT", "Transcript": "Hi"}}, [("agent", "Hi")]),
    ("transcribe", {"UtteranceEvent": {"IsPartial": True, "Transcript": "H"}}, []),
    ("transcribe", {"JobName": "j", "Transcript": [{"ParticipantRole": "AGENT", "Content": "Hi"}]}, [("agent", "Hi")]),
    ("contact-lens", {"Segments": [{"Transcript": {"ParticipantRole": "SYSTEM", "Content": "Hi"}}]}, [("agent", "Hi")]),
    ("rasa", {"conversation_id": "c", "user": {"text": "Hi"}}, [("customer", "Hi")]),
    ("rasa", {"conversation_id": "c", "user": {"text": "/affirm"}}, []),
    ("rasa", {"conversation_id": "c", "bot": {"text": "Hi"}}, [("agent", "Hi")]),
    ("twilio", [{"EventType": "onMessageAdded", "Body": text} for text in "ab"], [(None, "a"), (None, "b")]),
    ("messages", {"input": "Hi"}, [("customer", "Hi")]),
    ("messages", {"input": [build_message("user", [{"type": "input_text", "text": "Hi"}])]}, [("customer", "Hi")]),
    ("messages", {"messages": [build_message("user", [{"text": {"value": "Hi"}}])]}, [("customer", "Hi")]),
    (
        "messages",
        {"messages": [{"role": "assistant", "parts": [{"type": "reasoning", "text": "Hm"}, {"text": "Hi"}]}]},
        [("agent", "Hi")],
    ),
    ("whisper", {"transcription": [{"timestamps": {"from": "00:00:00,000"}, "text": " Hi"}]}, [(None, "Hi")]),
    ("whisper", {"text": "Hi", "chunks": [{"timestamp": [0, 1], "text": " Hi"}]}, [(None, "Hi")]),
    (
        "deepgram",
        {"results": {"channels": [{"alternatives": [{"words": DEEPGRAM_WORDS}]}]}},
        [("0", "Hi."), ("1", "yes")],
    ),
    (
        "deepgram",
        {"is_final": True, "channel_index": [1, 2], "channel": {"alternatives": [{"transcript": "Hi"}]}},
        [("1", "Hi")],
    ),
    ("deepgram", {"is_final": False, "channel": {"alternatives": [{"transcript": "H"}]}}, []),
    ("deepgram", {"is_final": True, "channel": {"alternatives": [{"transcript": "", "words": []}]}}, []),
    ("deepgram", {"type": "UtteranceEnd", "channel": [0, 1]}, []),
    ("assemblyai", {"status": "completed", "utterances": None, "words": [{"text": "Hi", "start": 0}]}, [(None, "Hi")]),
    ("assemblyai", {"type": "Turn", "end_of_turn": True, "transcript": "Hi", "speaker_label": "A"}, [("A", "Hi")]),
    ("assemblyai", {"type": "Turn", "end_of_turn": False, "transcript": "H"}, []),
    (
        "slack",
        {
            "event": {
                "type": "message",
                "ts": "1.0",
                "user": "U1",
                "text": "<!here> <@U2> <https://a.b|menu> &amp; more",
            }
        },
        [("U1", "@here @U2 menu & more")],
    ),
]


@pytest.mark.parametrize(("name", "record", "expected"), PAYLOADS, ids=[name for name, _, _ in PAYLOADS])
def test_payload_gives_its_turns(name, record, expected):
    utterances = RecordDecoder(load_mapper(name)).decode_utterances(record, "e", b"key")
    assert [(item.speaker, item.text) for item in utterances if item.text is not None] == expected
    assert len({utterance.event_id for utterance in utterances}) == len(utterances)


@pytest.mark.parametrize(
    ("name", "record"), [("contact-lens", {"StreamingEventType": "COMPLETED"}), ("rasa", {"session_ended": {}})]
)
def test_payload_ends_its_conversation(name, record):
    [utterance] = RecordDecoder(load_mapper(name)).decode_utterances(record, "e", b"key")
    assert utterance.end


def test_slack_export_has_one_conversation_per_channel_and_thread(tmp_path):
    (tmp_path / "booking").mkdir()
    (tmp_path / "users.json").write_text('[{"id": "U1", "name": "ada"}]')
    for day, thread in enumerate([{}, {"thread_ts": "1.5"}, {}]):
        message = {"type": "message", "ts": f"{day}.5", "user": "U1", "text": "Hi"} | thread
        (tmp_path / "booking" / f"2027-01-0{day}.json").write_text(json.dumps([message]))
    for path in (tmp_path, tmp_path / "booking"):
        utterances = read_transcript(path, mapping="slack").utterances
        assert [utterance.conversation_id for utterance in utterances] == ["booking", "booking/1.5", "booking"]


@pytest.mark.parametrize("path", FEED_PATHS, ids=lambda path: path.name)
def test_unmapped_file_names_the_mapping_that_fits(path):
    with pytest.raises(TurnstreamError, match=f"pass --mapping {path.name.partition('.')[0]}$"):
        read_transcript(path)


@pytest.mark.parametrize("name", ["messages", "whisper"])
def test_mapping_that_yields_only_an_end_fails_with_the_fields(tmp_path, name):
    with pytest.raises(TurnstreamError, match=r"matched none of 1 records, whose fields are: messages\[\].said"):
        read_transcript(tmp_path / "a.json", '{"messages": [{"said": "Hi"}]}', name)


def test_request_id_that_changes_within_a_conversation_is_rejected(tmp_path):
    messages = [build_message("user", "Hi"), build_message("assistant", "Hello"), build_message("user", "Bye")]
    lines = [json.dumps({"id": f"request-{count}", "messages": messages[:count]}) for count in (1, 3)]
    result = read_transcript(tmp_path / "a.jsonl", "\n".join(lines), "messages")
    assert result.texts == ["Hi"]
    assert "`id` names a request" in result.rejections[0]
