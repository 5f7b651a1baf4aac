"""Mapped, Avro and compacted input through a worker."""

import json

import jsonschema
import orjson
from aiokafka.admin import NewTopic

from deploy.servers import find_free_port
from models.records.events import build_json_schema
from tests.support.commands import run_command
from tests.support.data import FEED_PATHS, FEED_TEXTS, index_by_turn, parse_jsonl
from tests.support.environment import RawRecord
from tests.support.servers import SCHEMA_REGISTRY_CREDENTIALS, FakeSchemaRegistry, encode_confluent_message

[RASA_PATH] = (path for path in FEED_PATHS if path.name == "rasa.jsonl")
MULTIPART_MAPPING = """
each: parts
where: item.final
conversation_id: item.call
text: item.transcript
end: item.last
keep: [tenant]
keep_headers: [traceparent]
"""


def write_mapping(environment, text):
    path = environment.directory / "mapping.yaml"
    path.write_text(text)
    return path


def build_avro_schema(name, **field_types):
    fields = [{"name": field_name, "type": field_type} for field_name, field_type in field_types.items()]
    return {"type": "record", "name": name, "fields": fields}


def test_unkeyed_rasa_events_are_filtered_counted_and_rekeyed(environment):
    environment.configure(mapping="rasa", rekey=True, include_text=True, http_port=find_free_port())
    environment.send_records([(None, b'{"sender_id": "a1", "event": "slot", "value": "secret"}')])
    environment.start_worker()
    environment.wait_for_log("matched none of 1 records, whose fields are: sender_id, event, value")
    assert b"matched none" in environment.run_cli("doctor", check=False).stdout
    environment.send_records((None, line) for line in RASA_PATH.read_bytes().splitlines())
    assert [label["text"] for label in environment.wait_for_labels(4)] == FEED_TEXTS
    assert environment.wait_for_segments(1)[-1]["reason"] == "end"
    environment.wait_until(lambda: environment.get_metric("turnstream_skipped_records_total") == 5)
    assert environment.read_records(environment.settings.dead_letter_topic) == []
    assert "secret" not in environment.read_log()


def test_multi_conversation_record_with_passthrough_fields_and_headers(environment):
    mapping_path = write_mapping(environment, MULTIPART_MAPPING)
    environment.configure(mapping=mapping_path, rekey=True)
    interim_part = {"call": 0, "transcript": "I ne", "final": "false"}
    final_parts = [
        {"call": index % 2, "transcript": text, "final": "true", "last": index > 1}
        for index, text in enumerate(FEED_TEXTS)
    ]
    value = orjson.dumps({"tenant": "acme", "parts": [interim_part, *final_parts]})
    trace_header = ("traceparent", b"00-4bf9-01")
    environment.send_records(
        [
            RawRecord(None, value, headers=(trace_header, ("authorization", b"x"))),
            RawRecord(None, b'{"parts": "invalid"}', headers=(trace_header,)),
        ]
    )
    environment.start_worker()
    labels = environment.wait_for_labels(4)
    segments = environment.wait_for_segments(2)
    dead_letters = environment.wait_for_dead_letters(1)
    assert sorted(index_by_turn(labels)) == [("0", 0), ("0", 1), ("1", 0), ("1", 1)]
    assert {event["tenant"] for event in labels + segments} == {"acme"}
    for topic in (environment.settings.labels_topic, environment.settings.dead_letter_topic):
        assert {tuple(record.headers) for record in environment.read_records(topic)} == {(trace_header,)}
    for event_type, events in {"label": labels, "segment": segments, "dead-letter": dead_letters}.items():
        for event in events:
            jsonschema.validate(event, orjson.loads(build_json_schema(event_type)))

    # A file yields the same labels through `send` as through `label`.
    export_path = environment.directory / "export.jsonl"
    export_path.write_bytes(value.replace(b'"call":', b'"call":1'))
    environment.run_cli("send", export_path, "--mapping", mapping_path)
    result = run_command("turnstream", "label", export_path, "--mapping", mapping_path)
    expected = index_by_turn(parse_jsonl(result.stdout))
    assert len(expected) == 4
    assert expected.items() <= index_by_turn(environment.wait_for_labels(8)).items()


def test_avro_and_json_schema_records_are_processed_after_a_registry_outage(environment):
    timestamp_type = {"type": "long", "logicalType": "timestamp-millis"}
    message_schema = build_avro_schema("chat.Message", text=["null", "string"], at=timestamp_type)
    change_schema = build_avro_schema("chat.Change", after=["null", "chat.Message"])
    recursive_schema = build_avro_schema("Chain", next=["null", "Chain"])
    reference = {"name": "chat.Message", "subject": "chat/message", "version": 1}
    responses_by_path = {
        "/schemas/ids/1": {"schema": json.dumps(change_schema), "references": [reference]},
        "/subjects/chat%2Fmessage/versions/1": {"schema": json.dumps(message_schema)},
        "/schemas/ids/2": {"schemaType": "JSON", "schema": "{}"},
        "/schemas/ids/3": {"schema": '"long"'},
        "/schemas/ids/4": {"schemaType": "PROTOBUF", "schema": ""},
        "/schemas/ids/5": {"schema": json.dumps(recursive_schema)},
    }
    mapping_path = write_mapping(environment, "text: after.text\ntimestamp: after.at")
    key = encode_confluent_message(3, 7, "long")
    avro_value = encode_confluent_message(
        1, {"after": {"text": "Hi", "at": 1799057700000}}, message_schema, change_schema
    )
    invalid_cases = [
        (avro_value[:-3], "not_avro"),
        (encode_confluent_message(9, {}), "unknown_schema"),
        (encode_confluent_message(4, {}), "unknown_schema"),
        (encode_confluent_message(5, {})[:5] + b"\2" * 200_000, "too_large"),
    ]
    values = [
        avro_value,
        None,
        encode_confluent_message(1, {"after": None}, message_schema, change_schema),
        *(value for value, _ in invalid_cases),
        encode_confluent_message(2, {"after": {"text": "Bye"}}),
    ]
    with FakeSchemaRegistry(responses_by_path) as registry:
        registry.is_available = False
        environment.configure(mapping=mapping_path, schema_registry=registry.url, **SCHEMA_REGISTRY_CREDENTIALS)
        environment.send_records((key, value) for value in values)
        environment.start_worker()
        environment.wait_for_log("HTTP 503")
        registry.is_available = True
        labels = environment.wait_for_labels(2)
    turns = [(label["conversation_id"], label["turn"], label["timestamp"]) for label in labels]
    assert turns == [("7", 0, "2027-01-04T10:15:00+00:00"), ("7", 1, None)]
    dead_letters = environment.wait_for_dead_letters(len(invalid_cases))
    assert [event["reason"] for event in dead_letters] == [reason for _, reason in invalid_cases]
    assert "hunter2" not in environment.read_log()


def test_compacted_topic_is_read_across_offset_gaps(environment):
    environment.configure(partitions=1)
    compaction_configs = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    topic = NewTopic(environment.settings.input_topic, 1, 1, topic_configs=compaction_configs)
    environment.call_admin(lambda admin: admin.create_topics([topic]))

    def send_greetings(*conversation_ids):
        environment.send_utterances(
            {"conversation_id": conversation_id, "text": "Hello"} for conversation_id in conversation_ids
        )

    def is_compacted():
        send_greetings("busy")  # a write rolls the active log segment, which makes it eligible for compaction
        offsets = environment.read_offsets(environment.settings.input_topic)
        return len(offsets) < offsets[-1]

    send_greetings("a", "b", "b", "b", "c")
    environment.wait_until(is_compacted)
    send_greetings("last")
    environment.start_worker()
    environment.wait_until(lambda: b"last" in environment.read_keys(environment.settings.labels_topic))
    assert [label["conversation_id"] for label in environment.wait_for_labels(4)][:4] == ["a", "b", "c", "busy"]


def test_requests_are_joined_by_their_key_and_a_changing_id_is_reported(environment):
    environment.configure(mapping="messages", include_text=True, rekey=True)
    messages = [{"role": ["user", "assistant"][index % 2], "content": text} for index, text in enumerate(FEED_TEXTS)]
    values = [orjson.dumps({"id": f"request-{count}", "messages": messages[:count]}) for count in (1, 3)]
    worker = environment.start_worker()
    for value, label_count in zip(values, (1, 4), strict=True):
        environment.send_records([(None, value)])
        environment.wait_for_labels(label_count)
    environment.wait_for_log("`id` or the key names a request and not a conversation", worker)

    environment.send_records((b"chat", value) for value in values)
    labels = environment.wait_for_labels(7)
    assert [label["text"] for label in labels if label["conversation_id"] == "chat"] == FEED_TEXTS[:3]
    assert FEED_TEXTS[0] not in environment.read_log()
