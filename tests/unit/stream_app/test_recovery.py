"""Recovery planning, partition status transitions and replays, without servers."""

import asyncio

import pytest
from aiokafka.structs import OffsetAndMetadata
from msgspec.structs import replace

from models.inference.state import ConversationState, deserialize_state, serialize_state
from stream_app.pipeline.partition import CheckpointMismatchError, PartitionStatus, PartitionStatusError
from stream_app.pipeline.recovery import RecoveryPlan, finish_replay, merge_replay_checkpoints, plan_recovery
from stream_app.state.checkpoint import (
    CONTEXT_RESET_FROM_NEXT_RECORD,
    Checkpoint,
    GroupCommit,
    build_offset_commit,
    parse_offset_commit,
)
from tests.unit.stream_app.fakes import make_partition, make_record

OLDER = Checkpoint(offset=40, batch_number=4, last_record_timestamp_ms=400, replay_start_offset=20)
NEWER = Checkpoint(offset=50, batch_number=5, last_record_timestamp_ms=500, replay_start_offset=30)
NEWER_WITHOUT_RECORDS = replace(NEWER, batch_number=6, idle_closed_offset=35)


def commit_checkpoint(checkpoint):
    return GroupCommit(checkpoint.offset, checkpoint)


def make_initial_checkpoint(offset):
    return Checkpoint(offset=offset, replay_start_offset=offset)


def truncate_checkpoint(checkpoint, offset):
    return replace(
        checkpoint,
        offset=offset,
        last_record_timestamp_ms=None,
        truncated_before_offset=offset,
        context_reset_until_ms=CONTEXT_RESET_FROM_NEXT_RECORD,
    )


def run_planner(stored=None, group_commit=None, last_delivered=None, log_offsets=range(10, 100)):
    return plan_recovery(
        "utterances[0]",
        stored=stored,
        group_commit=group_commit,
        last_delivered=last_delivered,
        log_offsets=log_offsets,
    )


def make_plan(checkpoint, *, seek, delivered=None, replay=False, resend=False, lost=range(0)):
    return RecoveryPlan(
        checkpoint=checkpoint,
        delivered_checkpoint=delivered,
        replay_target=delivered if replay else None,
        resend_outbox=resend,
        seek_offset=seek,
        lost_offsets=lost,
    )


PLANS = {
    "new group": (
        {},
        make_plan(make_initial_checkpoint(10), seek=10, resend=True),
    ),
    "clean shutdown": (
        {"stored": NEWER, "group_commit": commit_checkpoint(NEWER)},
        make_plan(NEWER, seek=49, delivered=NEWER),
    ),
    "crash before the first offset commit": (
        {"stored": NEWER},
        make_plan(NEWER, seek=49, resend=True),
    ),
    "crash between the Redis commit and the offset commit": (
        {"stored": NEWER, "group_commit": commit_checkpoint(OLDER)},
        make_plan(NEWER, seek=49, delivered=OLDER, resend=True),
    ),
    "crash after an idle closure at the committed offset": (
        {"stored": NEWER_WITHOUT_RECORDS, "group_commit": commit_checkpoint(NEWER)},
        make_plan(NEWER_WITHOUT_RECORDS, seek=49, delivered=NEWER, resend=True),
    ),
    "this worker delivered more than it committed": (
        {"stored": NEWER, "group_commit": commit_checkpoint(OLDER), "last_delivered": NEWER},
        make_plan(NEWER, seek=49, delivered=NEWER),
    ),
    "another worker committed more than this worker delivered": (
        {"stored": NEWER, "group_commit": commit_checkpoint(NEWER), "last_delivered": OLDER},
        make_plan(NEWER, seek=49, delivered=NEWER),
    ),
    "Redis is empty": (
        {"group_commit": commit_checkpoint(NEWER)},
        make_plan(make_initial_checkpoint(30), seek=30, delivered=NEWER, replay=True),
    ),
    "Redis failed over to a lagging replica": (
        {"stored": OLDER, "group_commit": commit_checkpoint(NEWER)},
        make_plan(OLDER, seek=39, delivered=NEWER, replay=True),
    ),
    "Redis is behind an uncommitted delivery": (
        {"stored": OLDER, "group_commit": commit_checkpoint(OLDER), "last_delivered": NEWER},
        make_plan(OLDER, seek=39, delivered=NEWER, replay=True),
    ),
    "turnstream reset": (
        {"group_commit": commit_checkpoint(make_initial_checkpoint(70))},
        make_plan(make_initial_checkpoint(70), seek=70, delivered=make_initial_checkpoint(70), replay=True),
    ),
    "external commit without state": (
        {"group_commit": GroupCommit(60, None)},
        make_plan(make_initial_checkpoint(60), seek=60, resend=True),
    ),
    "external commit before the log start": (
        {"group_commit": GroupCommit(3, None)},
        make_plan(make_initial_checkpoint(10), seek=10, resend=True),
    ),
    "external commit at the stored offset": (
        {"stored": NEWER, "group_commit": GroupCommit(50, None)},
        make_plan(NEWER, seek=49, resend=True),
    ),
    "retention deleted exactly the processed records": (
        {"stored": NEWER, "group_commit": commit_checkpoint(NEWER), "log_offsets": range(50, 50)},
        make_plan(NEWER, seek=50, delivered=NEWER),
    ),
    "retention deleted unprocessed records": (
        {"stored": NEWER, "group_commit": commit_checkpoint(NEWER), "log_offsets": range(80, 100)},
        make_plan(truncate_checkpoint(NEWER, 80), seek=80, delivered=NEWER, lost=range(50, 80)),
    ),
    "retention deleted part of the replay": (
        {"group_commit": commit_checkpoint(NEWER), "log_offsets": range(45, 100)},
        make_plan(
            truncate_checkpoint(make_initial_checkpoint(30), 45),
            seek=45,
            delivered=NEWER,
            replay=True,
            lost=range(30, 45),
        ),
    ),
}

MISMATCHES = {
    "external commit moved the offset": (
        {"stored": NEWER, "group_commit": GroupCommit(15, None)},
        r"utterances\[0\] was moved to 15, but the checkpoint in Redis is at offset 50",
    ),
    "log ends before the stored checkpoint": (
        {"stored": NEWER, "log_offsets": range(49)},
        "offset 50 exceeds log end offset 49",
    ),
    "log ends before the committed checkpoint": (
        {"group_commit": commit_checkpoint(OLDER), "log_offsets": range(7)},
        "offset 40 exceeds log end offset 7",
    ),
}


@pytest.mark.parametrize(("inputs", "expected"), PLANS.values(), ids=PLANS)
def test_plan_recovery(inputs, expected):
    assert run_planner(**inputs) == expected


@pytest.mark.parametrize(("inputs", "message"), MISMATCHES.values(), ids=MISMATCHES)
def test_plan_recovery_rejects_mismatch(inputs, message):
    with pytest.raises(CheckpointMismatchError, match=f"{message}.*turnstream reset"):
        run_planner(**inputs)


@pytest.mark.parametrize(
    ("commit", "expected"),
    [
        (build_offset_commit(NEWER), GroupCommit(50, NEWER)),
        (OffsetAndMetadata(0, ""), GroupCommit(0, None)),
        (OffsetAndMetadata(7, '{"tool": "other"}'), GroupCommit(7, None)),
        (OffsetAndMetadata(-1, None), None),
    ],
)
def test_parse_offset_commit(commit, expected):
    assert parse_offset_commit(commit) == expected


OPERATIONS = {
    "start_running": lambda partition: partition.start_running(),
    "start_replay": lambda partition: partition.start_replay(NEWER),
    "restore": lambda partition: partition.restore(stored=OLDER, delivered=None, committed=None, partition_count=1),
}


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    ("start", "status"), [("start_running", PartitionStatus.RUNNING), ("start_replay", PartitionStatus.REPLAYING)]
)
def test_recovered_partition_must_be_invalidated_before_another_recovery(start, status, operation):
    partition = make_partition()
    OPERATIONS[start](partition)
    with pytest.raises(PartitionStatusError, match=rf"utterances\[0\].* {status.name}"):
        OPERATIONS[operation](partition)
    assert partition.status is status

    partition.invalidate()
    partition.invalidate()
    assert partition.status is PartitionStatus.ASSIGNED
    assert partition.replay_target is None
    OPERATIONS[operation](partition)


def test_record_before_checkpoint_is_verified_and_skipped():
    partition = make_partition(NEWER)
    partition.start_running()
    next_record = make_record(50)
    assert partition.select_unprocessed_records([make_record(49, timestamp_ms=500), next_record]) == [next_record]
    with pytest.raises(CheckpointMismatchError, match=r"timestamp 501, but the checkpoint expects 500.*recreated"):
        partition.select_unprocessed_records([make_record(49, timestamp_ms=501), next_record])


def test_replay_stops_at_target_across_offset_gap():
    partition = make_partition(OLDER)
    partition.start_replay(NEWER)
    records = [make_record(40), make_record(47), make_record(50)]
    assert partition.select_unprocessed_records(records) == records[:2]
    assert not partition.is_replay_complete([])
    assert not partition.is_replay_complete(records[:2])
    assert partition.is_replay_complete(records)


def test_replay_without_records_is_complete_at_target_offset():
    partition = make_partition(NEWER)
    assert not partition.is_replay_complete([])
    partition.start_replay(NEWER_WITHOUT_RECORDS)
    assert partition.is_replay_complete([])


@pytest.mark.parametrize(("start", "batch_number"), [("start_running", 5), ("start_replay", 4)])
def test_next_checkpoint_advances_batch_number_except_in_replay(start, batch_number):
    partition = make_partition(replace(OLDER, context_reset_until_ms=CONTEXT_RESET_FROM_NEXT_RECORD))
    OPERATIONS[start](partition)
    records = [make_record(40, timestamp_ms=700), make_record(42, timestamp_ms=900)]
    assert partition.build_next_checkpoint(records, context_reset_end_ms=750) == replace(
        OLDER, offset=43, batch_number=batch_number, last_record_timestamp_ms=900, context_reset_until_ms=750
    )


def test_merged_checkpoint_keeps_truncation_and_deletions_of_replay():
    target = replace(NEWER, truncated_before_offset=5, context_reset_until_ms=100, deletion_request_offset=1)
    assert merge_replay_checkpoints(OLDER, target) == replace(target, deletion_request_offset=-1)
    changes = {"truncated_before_offset": 35, "context_reset_until_ms": 900, "deletion_request_offset": 3}
    assert merge_replay_checkpoints(replace(OLDER, **changes), target) == replace(target, **changes)


def test_finish_replay_repeats_idle_closures_and_requires_recovery():
    states = {
        "idle": serialize_state(ConversationState(version="v1", last_offset=35)),
        "active": serialize_state(ConversationState(version="v1", last_offset=36)),
    }
    partition = make_partition(OLDER, states=states)
    partition.start_replay(NEWER_WITHOUT_RECORDS)
    asyncio.run(finish_replay(partition, now_ms=0))
    versions = {key: deserialize_state(state).version for key, state in partition.store.states.items()}
    assert versions == {"idle": "", "active": "v1"}
    assert replace(partition.checkpoint, update_id=0) == NEWER_WITHOUT_RECORDS
    assert partition.status is PartitionStatus.ASSIGNED
    with pytest.raises(PartitionStatusError, match="ASSIGNED"):
        asyncio.run(finish_replay(partition, now_ms=0))
