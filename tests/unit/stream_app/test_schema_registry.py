"""Records in Confluent's wire formats, decoded through a fake schema registry."""

import asyncio
import json
import ssl
import uuid
from urllib.parse import unquote

import pytest
import trustme

from deploy.servers import HOST
from models.errors import ServiceUnavailableError
from stream_app.kafka.schema_registry import SchemaRegistryClient
from stream_app.pipeline.deserializer import RecordDeserializer
from stream_app.settings import Settings
from tests.support.servers import (
    SCHEMA_REGISTRY_CREDENTIALS,
    FakeSchemaRegistry,
    FakeTokenEndpoint,
    encode_confluent_message,
)
from tests.unit.stream_app.fakes import make_record

VALUE_GUID = uuid.UUID(int=1)
KEY_GUID = uuid.UUID(int=2)
GUID_HEADERS = (("__value_schema_id", b"\1" + VALUE_GUID.bytes), ("__key_schema_id", b"\1" + KEY_GUID.bytes))
ID_PREFIX = b"\0\0\0\0\1"
TEXT_PAYLOAD = b"\4Hi"  # Avro's encoding of the string "Hi"


def build_schema(*extra_fields):
    return {"type": "record", "name": "chat.Message", "fields": [{"name": "text", "type": "string"}, *extra_fields]}


def build_definition(schema, **fields):
    return {"schema": json.dumps(schema), **fields}


GUID_RESPONSES = {
    f"/schemas/guids/{VALUE_GUID}": build_definition(build_schema()),
    f"/schemas/guids/{KEY_GUID}": build_definition("string"),
    "/schemas/ids/1": build_definition(build_schema()),
}


def create_deserializer(registry, **settings):
    return RecordDeserializer(Settings(schema_registry=registry.url, **SCHEMA_REGISTRY_CREDENTIALS, **settings))


def deserialize_records(responses_by_path, records, **settings):
    with FakeSchemaRegistry(responses_by_path) as registry:
        return asyncio.run(create_deserializer(registry, **settings).deserialize_batch(records))


def list_turns(batch):
    assert [str(rejected.error) for rejected in batch.rejected_records] == []
    return [(utterance.conversation_id, utterance.text) for utterance in batch.utterances]


def check_connection(registry, **settings):
    asyncio.run(SchemaRegistryClient(Settings(schema_registry=registry.url, **settings)).check_connection())


def test_schema_id_may_be_a_guid_and_may_be_in_a_header():
    records = [
        make_record(0, TEXT_PAYLOAD, b"\2a", headers=GUID_HEADERS),
        make_record(1, b"\1" + VALUE_GUID.bytes + TEXT_PAYLOAD, b"b"),
        make_record(2, TEXT_PAYLOAD, b"c", headers=[("__value_schema_id", ID_PREFIX)]),
        make_record(3, b"\0", b"\2d", headers=GUID_HEADERS),  # the payload starts like a magic byte
    ]
    assert list_turns(deserialize_records(GUID_RESPONSES, records)) == [
        ("a", "Hi"),
        ("b", "Hi"),
        ("c", "Hi"),
        ("d", ""),
    ]


def test_rekeyed_record_ignores_the_schema_header_of_its_original_key():
    record = make_record(0, TEXT_PAYLOAD, b"a", headers=GUID_HEADERS, topic="turnstream-keyed")
    assert list_turns(deserialize_records(GUID_RESPONSES, [record], rekey=True)) == [("a", "Hi")]


def test_dead_letter_retains_the_schema_headers():
    record = make_record(0, TEXT_PAYLOAD, b"\2a", headers=[*GUID_HEADERS, ("authorization", b"x")])
    assert RecordDeserializer(Settings()).select_replay_headers(record) == list(GUID_HEADERS)


def test_json_payload_with_a_schema_header_needs_no_registry():
    record = make_record(0, b'{"text": "Hi"}', b"a", headers=GUID_HEADERS[:1])
    assert list_turns(asyncio.run(RecordDeserializer(Settings()).deserialize_batch([record]))) == [("a", "Hi")]


@pytest.mark.parametrize(("schema", "index_byte"), [(["null", "chat.Message"], b"\2"), ("chat.Message", b"")])
def test_top_level_reference_is_resolved_in_the_context(schema, index_byte):
    reference = {"name": "chat.Message", "subject": "message", "version": 1}
    responses_by_path = {
        "/schemas/ids/1": build_definition(schema, references=[reference]),
        "/subjects/:.chat:message/versions/1": build_definition(build_schema()),
    }
    with FakeSchemaRegistry(responses_by_path) as registry:
        record_deserializer = create_deserializer(registry, schema_registry_context="chat")
        records = [make_record(0, ID_PREFIX + index_byte + TEXT_PAYLOAD, b"a")]
        assert list_turns(asyncio.run(record_deserializer.deserialize_batch(records))) == [("a", "Hi")]
    assert unquote(registry.requests[0].path) == "/schemas/ids/1?subject=:.chat:"


@pytest.mark.parametrize(
    ("field", "plain_type", "value"),
    [
        ({"type": "string", "default": None}, "string", "x"),
        ({"type": {"type": "long", "logicalType": "timestamp-millis"}}, "long", 2**63 - 1),
        ({"type": {"type": "int", "logicalType": "date"}}, "int", -(2**31)),
        ({"type": {"type": "string", "logicalType": "uuid"}}, "string", ""),
        ({"type": {"type": "bytes", "logicalType": "decimal"}}, "bytes", b"\1"),
    ],
)
def test_unread_field_does_not_reject_the_record(field, plain_type, value):
    responses_by_path = {"/schemas/ids/1": build_definition(build_schema({"name": "other", **field}))}
    plain_schema = build_schema({"name": "other", "type": plain_type})
    record = make_record(0, encode_confluent_message(1, {"text": "Hi", "other": value}, plain_schema), b"a")
    assert list_turns(deserialize_records(responses_by_path, [record])) == [("a", "Hi")]


def test_invalid_schema_or_id_rejects_the_record_without_stalling_the_batch():
    responses_by_path = {
        "/schemas/ids/1": build_definition(build_schema(), references=[{"name": "no subject"}]),
        "/schemas/ids/2": build_definition({"type": "array", "items": "null"}),
        "/schemas/ids/3": build_definition(
            build_schema({"name": "replies", "type": {"type": "map", "values": "Message"}})
        ),
    }
    cases = [
        (ID_PREFIX + TEXT_PAYLOAD, "unknown_schema"),
        (b"\0\xff\xff\xff\xff" + TEXT_PAYLOAD, "unknown_schema"),  # not a Java int, so the 404 has no error code
        (b"\1" + VALUE_GUID.bytes + TEXT_PAYLOAD, "unknown_schema"),
        (b"\0\0", "unknown_schema"),
        (b"\0\0\0\0\2\x80\x80\x10\0", "not_avro"),  # 131,072 nulls
        (b"\0\0\0\0\3" + bytes(3000), "too_large"),
    ]
    batch = deserialize_records(responses_by_path, [make_record(0, value, b"a") for value, _ in cases])
    assert [rejected.error.reason for rejected in batch.rejected_records] == [reason for _, reason in cases]


def test_wrong_url_is_an_outage():
    with FakeSchemaRegistry(GUID_RESPONSES) as registry:
        registry.url += "/wrong"
        with pytest.raises(ServiceUnavailableError, match="HTTP 404"):
            asyncio.run(create_deserializer(registry).deserialize_batch([make_record(0, ID_PREFIX + TEXT_PAYLOAD)]))


def test_bearer_token_and_headers_are_sent(tmp_path):
    (tmp_path / "token").write_text("abc.def\n")
    with FakeSchemaRegistry({}) as registry:
        registry.expected_authorization = "Bearer abc.def"
        check_connection(
            registry,
            schema_registry_token_file=str(tmp_path / "token"),
            schema_registry_headers="target-sr-cluster=lsrc-1",
        )
    assert registry.requests[0].headers["target-sr-cluster"] == "lsrc-1"


def test_token_is_requested_with_the_client_credentials():
    with FakeSchemaRegistry({}) as registry, FakeTokenEndpoint(*SCHEMA_REGISTRY_CREDENTIALS.values(), 60) as endpoint:
        settings = {"schema_registry_token_url": endpoint.url, **SCHEMA_REGISTRY_CREDENTIALS}
        with pytest.raises(ServiceUnavailableError, match="SCHEMA_REGISTRY returned HTTP 401"):
            check_connection(registry, **settings)
        assert registry.requests[0].headers["Authorization"].startswith("Bearer ey")
        with pytest.raises(ServiceUnavailableError, match="TOKEN_URL returned HTTP 401"):
            check_connection(registry, **settings | {"schema_registry_password": "wrong"})


def test_mutual_tls(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client")
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(server_context)
    authority.issue_cert(HOST).configure_cert(server_context)
    settings = {"schema_registry_ca_file": str(tmp_path / "ca"), **SCHEMA_REGISTRY_CREDENTIALS}
    with FakeSchemaRegistry({}, server_context) as registry:
        with pytest.raises(ServiceUnavailableError):
            check_connection(registry, **settings)
        check_connection(registry, schema_registry_cert_file=str(tmp_path / "client"), **settings)
    assert len(registry.requests) == 1
