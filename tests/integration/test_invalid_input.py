"""Records and start-up failures that must not stop a worker. Each worker runs under a memory limit."""

import orjson
from aiokafka import AIOKafkaClient
from aiokafka.admin import NewTopic
from aiokafka.protocol.produce import ProduceRequest

from deploy.servers import find_free_port
from stream_app.concurrency import get_time_ms
from stream_app.kafka.clients import MIN_MESSAGE_BYTES, build_connection_options
from tests.support.commands import BIN_DIRECTORY
from tests.support.environment import RawRecord
from tests.support.record_batches import RawHeaderName, build_record_batch
from tests.support.servers import SCHEMA_REGISTRY_CREDENTIALS, FakeSchemaRegistry

MEMORY_LIMIT_KIB = 700 * 1024
VALID_RECORD = (b"valid", b'{"text": "Hello"}', [])
# The group consumer's first two attempts connect to a port on which nothing listens.
APP_WITH_LATE_BROKER = """
import msgspec

from stream_app.app import app
from stream_app.kafka.consumer import create_group_client
from stream_app.worker import bootstrap

unavailable_brokers = ["127.0.0.1:{port}"] * 2


def create_client(settings):
    broker = unavailable_brokers.pop() if unavailable_brokers else settings.broker
    return create_group_client(msgspec.structs.replace(settings, broker=broker))


bootstrap.create_group_client = create_client
"""
APP_WITH_STARTUP_ERROR = """
from stream_app.app import app
from stream_app.worker.bootstrap import WorkerBootstrap

WorkerBootstrap.start = None
"""


def start_limited_worker(environment):
    command = [BIN_DIRECTORY / "faust", "-A", "stream_app.app", "worker"]
    return environment.start_process(["sh", "-c", f'ulimit -d {MEMORY_LIMIT_KIB} && exec "$@"', "sh", *command])


def send_batches(environment, batches):
    """Append the encoded record `batches` to partition 0 of the input topic."""

    async def send_all():
        client = AIOKafkaClient(**build_connection_options(environment.settings))
        await client.bootstrap()
        for batch in batches:
            topics = [(environment.settings.input_topic, [(0, batch)])]
            request = ProduceRequest(transactional_id=None, required_acks=1, timeout=30_000, topics=topics)
            [(_, [(_, error_code, *_)])] = (await client.send(client.get_random_node(), request)).topics
            assert error_code == 0
        await client.close()

    environment.send_records([(b"empty", b"")])  # waits until the partition has a leader
    environment.run_coroutine(send_all())


def test_invalid_header_names_and_highly_compressed_records(environment):
    environment.configure(partitions=1)
    # Small dead letters keep the test fast.
    configs = {"max.message.bytes": str(MIN_MESSAGE_BYTES)}
    topic = NewTopic(environment.settings.dead_letter_topic, 1, 1, topic_configs=configs)
    environment.call_admin(lambda admin: admin.create_topics([topic]))

    def build_batch(records, codec):
        return build_record_batch(records, codec, timestamp_ms=get_time_ms())

    large_record = (b"large", b"x" * 900_000, [])
    header_record = (b"valid", b'{"text": "Hello"}', [(RawHeaderName(b"\xff"), b"1")])
    batches = [build_batch([large_record], "zstd")] * 620
    batches.append(build_batch([*[large_record] * 20, (b"huge", b"x" * 50_000_000, []), VALID_RECORD], "zstd"))
    batches += [build_batch([VALID_RECORD, header_record], codec) for codec in ("none", "zstd")]
    send_batches(environment, batches)
    worker = start_limited_worker(environment)
    assert [label["turn"] for label in environment.wait_for_labels(5)] == list(range(5))
    reasons = [event["reason"] for event in environment.wait_for_dead_letters(642)]
    assert reasons == ["not_json"] * 641 + ["too_large"]
    assert b"recent records are valid" in environment.run_cli("doctor", check=False).stdout
    assert worker.poll() is None


def test_record_with_many_keys_and_messages(environment):
    environment.configure(mapping="messages", partitions=1)
    record = {f"k{index}": 0 for index in range(20_000)}
    record["messages"] = [{"role": "system", "content": "Hi"}] * 8990 + [{"role": "user", "content": "Hi"}] * 10
    environment.send_records([(b"wide", orjson.dumps(record))])
    start_limited_worker(environment)
    assert [label["turn"] for label in environment.wait_for_labels(10)] == list(range(10))


def test_mapped_records_with_an_overflowing_timestamp_or_a_large_output(environment):
    mapping_path = environment.directory / "mapping.yaml"
    mapping_path.write_text("each: parts\ntext: item.body || body\ntimestamp: to_number(ts)")
    environment.configure(mapping=mapping_path, partitions=2, http_port=find_free_port())
    # Each of the large records expands to 20 MB, so that a batch holds at most two.
    large_value = orjson.dumps({"body": " " * 100_000, "parts": [0] * 200, "ts": "1"})
    keys = [b"a", b"b", b"c", b"d"]
    environment.send_records([(b"a", orjson.dumps({"body": "Hi", "parts": [0], "ts": "9" * 20}))])
    environment.send_records((key, large_value) for key in keys * 2)
    start_limited_worker(environment)
    labels = environment.wait_for_labels(1600)
    for key in keys:
        assert [label["turn"] for label in labels if label["conversation_id"] == key.decode()] == list(range(400))
    assert [event["reason"] for event in environment.wait_for_dead_letters(1)] == ["wrong_type"]
    environment.wait_until(lambda: environment.get_metric("turnstream_utterances_total") == 1600)
    assert environment.get_metric("turnstream_batch_size_bucket", le="1024.0") >= 4


def test_dead_letter_with_schema_headers_is_resent(environment):
    schema = {"type": "record", "name": "Message", "fields": [{"name": "text", "type": "string"}]}
    responses_by_path = {"/schemas/ids/2": {"schema": '"string"'}}
    headers = (("__value_schema_id", b"\0\0\0\0\1"), ("__key_schema_id", b"\0\0\0\0\2"))
    with FakeSchemaRegistry(responses_by_path) as registry:
        environment.configure(schema_registry=registry.url, **SCHEMA_REGISTRY_CREDENTIALS)
        environment.send_records([RawRecord(b"\10chat", b"\4Hi", headers)])
        worker = environment.start_worker()
        assert [event["reason"] for event in environment.wait_for_dead_letters(1)] == ["unknown_schema"]
        environment.stop_worker(worker)  # it caches the failed lookup for a minute
        registry.responses_by_path["/schemas/ids/1"] = {"schema": orjson.dumps(schema).decode()}
        assert environment.run_cli("dead-letters", "resend").stdout == b"1 sent\n"
        environment.start_worker()
        assert [label["conversation_id"] for label in environment.wait_for_labels(1)] == ["chat"]


def test_unexpected_startup_error_is_logged(environment):
    (environment.directory / "startup_error.py").write_text(APP_WITH_STARTUP_ERROR)
    assert environment.start_worker("startup_error").wait(120) == 1
    assert "TypeError" in environment.read_log()


def test_worker_waits_if_the_broker_fails_before_it_joins_the_group(environment):
    (environment.directory / "late_broker.py").write_text(APP_WITH_LATE_BROKER.format(port=find_free_port()))
    environment.send_records([VALID_RECORD])
    worker = environment.start_worker("late_broker")
    environment.wait_for_log("waiting: cannot reach Kafka", worker)
    environment.wait_for_labels(1)
    assert "traceback" not in environment.read_log().lower()
