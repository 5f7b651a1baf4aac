"""Deletion requests, without servers."""

import asyncio

import msgspec
import pytest

from models.inference.state import ConversationState, serialize_state
from models.records.utterance import Utterance
from stream_app.pipeline.deletion import (
    FORMAT_1_MAX_CLOCK_SKEW_MS,
    RESENT_KEY_PREFIX,
    DeletionRequest,
    DeletionRequestLog,
    TopicCutoff,
)
from stream_app.settings import Settings
from stream_app.state.checkpoint import Checkpoint
from tests.unit.stream_app.fakes import TOPIC, make_partition, make_record


def make_deletion_log(format_version=2, **settings):
    """Return a log whose requests, for "a" at offset 3 and "b" at offset 4, cover offsets 0 to 9 of partition 0."""
    deletion_log = DeletionRequestLog(Settings(**settings), admin=None, reader=None)
    for offset, conversation_id in [(3, "a"), (4, "b")]:
        request = DeletionRequest(
            format_version=format_version,
            conversation_id=conversation_id,
            requested_at_ms=1000 + offset,
            keyed_end_offsets={0: 10},
            cutoffs={TOPIC: TopicCutoff({0: 10}, max_timestamp_ms=2000)} if format_version > 1 else {},
        )
        deletion_log.add_records([make_record(offset, msgspec.json.encode(request))])
    deletion_log.add_records([make_record(5, b"not a request"), make_record(6, b"", RESENT_KEY_PREFIX + b"id")])
    return deletion_log


@pytest.mark.parametrize(
    ("log_options", "conversation_id", "event_id", "is_deleted"),
    [
        ({}, "a", f"{TOPIC}:0:9:2000", True),
        ({}, "a", f"{TOPIC}:0:9:2000:end", True),
        ({}, "a", f"{TOPIC}:0:10:1000", False),
        ({}, "a", f"{TOPIC}:1:9:1000", False),
        ({}, "a", f"{TOPIC}:0:9:2001", False),
        ({}, "other", f"{TOPIC}:0:9:1000", False),
        ({"format_version": 1}, "a", f"{TOPIC}:0:9:{1003 + FORMAT_1_MAX_CLOCK_SKEW_MS}", True),
        ({"format_version": 1}, "a", f"{TOPIC}:0:10:1000", False),
        ({"format_version": 1, "rekey": True}, "a", f"{TOPIC}:2:99:1003", True),
        ({"format_version": 1, "rekey": True}, "a", f"{TOPIC}:2:99:1004", False),
    ],
)
def test_request_excludes_only_earlier_records(log_options, conversation_id, event_id, is_deleted):
    utterances = [Utterance(event_id, conversation_id, "hello")]
    assert make_deletion_log(**log_options).exclude_deleted_utterances(utterances) == ([] if is_deleted else utterances)


@pytest.mark.parametrize(
    ("applied_offset", "applied_time_ms", "expected_ids"),
    [(-1, 0, ["a", "b"]), (3, 1003, ["b"]), (4, 900, ["a", "b"]), (9, 5000, ["a"]), (4, 0, ["a"])],
    ids=["first requests", "one applied", "recreated topic", "old requests again", "checkpoint of format 1"],
)
def test_update_applies_once_and_an_old_request_keeps_a_later_conversation(
    applied_offset, applied_time_ms, expected_ids
):
    states = {
        "a": serialize_state(ConversationState(first_offset=9)),
        "b": serialize_state(ConversationState(first_offset=10)),
    }
    checkpoint = Checkpoint(deletion_request_offset=applied_offset, deletion_request_time_ms=applied_time_ms)
    partition = make_partition(checkpoint, states=states)
    deletion_log = make_deletion_log()
    assert not deletion_log.is_applied(4, checkpoint)
    update = asyncio.run(deletion_log.build_deletion_updates([partition]))[partition]
    assert update.deleted_ids == expected_ids
    asyncio.run(partition.store_update(update, now_ms=0))
    assert deletion_log.is_applied(4, partition.checkpoint)
    assert asyncio.run(deletion_log.build_deletion_updates([partition])) == {}
