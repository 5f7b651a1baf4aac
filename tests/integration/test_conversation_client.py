"""Summaries, `ConversationClient` and `turnstream show` against a real worker."""

from collections import Counter

import orjson
import pytest

from deploy.servers import HOST, find_free_port
from models.errors import ServiceUnavailableError
from stream_app import ConversationClient, Labeler
from stream_app.settings import Settings
from tests.support.data import generate_conversations


@pytest.mark.parametrize("partition_count", [1, 4])
def test_open_conversations_are_readable_without_a_worker(environment, partition_count):
    environment.configure(summaries_topic=f"{environment.settings.group}-summaries", partitions=partition_count)
    closed_records = generate_conversations(4)
    open_records = generate_conversations(8, seed=1, end=False)
    worker = environment.start_worker()
    environment.send_utterances(closed_records + open_records)
    labels = environment.wait_for_labels(len(closed_records) + len(open_records))
    summaries = environment.wait_for_events(environment.settings.summaries_topic, 4)
    environment.stop_worker(worker)

    transport_fields = dict.fromkeys(["event_id", "started_at", "ended_at"])
    assert {each["conversation_id"]: each | transport_fields for each in summaries} == {
        each["conversation_id"]: each | transport_fields for each in Labeler().summarize(closed_records)
    }
    with ConversationClient(environment.settings) as client:
        for conversation_id in {record["conversation_id"] for record in open_records}:
            turns = [label for label in labels if label["conversation_id"] == conversation_id]
            snapshot = client.get_conversation(conversation_id)
            assert snapshot.is_open
            assert (snapshot.topic, snapshot.segment) == (turns[-1]["topic"], turns[-1]["segment"])
            assert snapshot.act_counts == Counter(label["act"] for label in turns)
            assert snapshot.model_version == turns[-1]["model_version"]
        assert not client.get_conversation(closed_records[0]["conversation_id"]).is_open
        assert client.get_conversation("unknown") is None
    assert orjson.loads(environment.run_cli("show", conversation_id).stdout)["turn_count"] == len(turns)
    assert b"has no state" in environment.run_cli("show", "unknown", check=False).stderr


@pytest.mark.parametrize("is_cluster", [False, True])
def test_unavailable_redis_is_reported_without_its_password(is_cluster):
    settings = Settings(redis_url=f"redis://:hunter2@{HOST}:{find_free_port()}", redis_cluster=is_cluster)
    with pytest.raises(ServiceUnavailableError, match="TURNSTREAM_REDIS_URL") as error:
        ConversationClient(settings).get_conversation("c")
    assert "hunter2" not in str(error.value)
