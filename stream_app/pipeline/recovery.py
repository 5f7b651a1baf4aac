"""Partition recovery, which follows every assignment, failure and completed replay."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from aiokafka.admin import AIOKafkaAdminClient
from msgspec.structs import replace
from redis.asyncio import Redis

from stream_app.concurrency import gather_all
from stream_app.kafka.consumer import InputConsumer
from stream_app.kafka.internal_topics import describe_changelog_topic, ensure_internal_topic, find_cleanup_policy_error
from stream_app.kafka.producer_pool import ProducerPool
from stream_app.pipeline.committer import BatchCommitter
from stream_app.pipeline.deletion import DeletionRequestLog
from stream_app.pipeline.expiration import MAX_CONVERSATIONS_PER_UPDATE, close_conversations, load_conversations
from stream_app.pipeline.partition import CheckpointMismatchError, PartitionContext, PartitionStatusError
from stream_app.pipeline.synchronization import RecoveringPartition, StateSynchronizer
from stream_app.settings import Settings
from stream_app.state.checkpoint import (
    CONTEXT_RESET_FROM_NEXT_RECORD,
    Checkpoint,
    GroupCommit,
    StateUpdate,
    parse_offset_commit,
)
from stream_app.state.keys import build_partition_count_key

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class RecoveryPlan:
    """How one partition resumes.

    Attributes:
        checkpoint: The checkpoint to continue from.
        delivered_checkpoint: The newest checkpoint whose output is known to be delivered.
        replay_target: `delivered_checkpoint` if Redis is behind it and the state must be rebuilt, otherwise None.
        resend_outbox: Whether the stored outbox may not have reached Kafka.
        seek_offset: The fetch position. Where possible it is one record early, so that this record can be verified.
        lost_offsets: The unprocessed offsets that the log no longer holds.
    """

    checkpoint: Checkpoint
    delivered_checkpoint: Checkpoint | None
    replay_target: Checkpoint | None
    resend_outbox: bool
    seek_offset: int
    lost_offsets: range


def select_delivered(group_commit: GroupCommit | None, last_delivered: Checkpoint | None) -> Checkpoint | None:
    """Return the newer of the group's committed checkpoint and the last one that this worker delivered."""
    candidates = [group_commit.checkpoint if group_commit else None, last_delivered]
    return max(filter(None, candidates), key=lambda candidate: candidate.batch_number, default=None)


def plan_recovery(
    partition_name: str,
    *,
    stored: Checkpoint | None,
    group_commit: GroupCommit | None,
    last_delivered: Checkpoint | None,
    log_offsets: range,
) -> RecoveryPlan:
    """Decide how a partition resumes. This function has no side effects.

    Args:
        partition_name: The partition's name in error messages.
        stored: The checkpoint in Redis, after any restore from the changelog.
        group_commit: The consumer group's commit.
        last_delivered: The last checkpoint that this worker delivered, which may be newer than `group_commit`.
        log_offsets: The offsets that the log holds.

    Raises:
        CheckpointMismatchError: Another tool moved the group's offset, or the log ends before a checkpoint.
    """
    start_offset = log_offsets.start
    if group_commit and group_commit.checkpoint is None:
        if stored and stored.offset != group_commit.offset:
            raise CheckpointMismatchError(
                f"The committed offset of {partition_name} was moved to {group_commit.offset}, "
                f"but the checkpoint in Redis is at offset {stored.offset}"
            )
        start_offset = max(start_offset, group_commit.offset)

    delivered = select_delivered(group_commit, last_delivered)
    for known in filter(None, [stored, delivered]):
        if known.offset > log_offsets.stop:
            raise CheckpointMismatchError(
                f"Checkpoint offset {known.offset} exceeds log end offset {log_offsets.stop} for {partition_name}. "
                "The topic was recreated or truncated"
            )

    if delivered:
        start_offset = delivered.replay_start_offset
    checkpoint = stored or Checkpoint(offset=start_offset, replay_start_offset=start_offset)
    lost_offsets = range(checkpoint.offset, log_offsets.start)
    if lost_offsets:
        checkpoint = replace(
            checkpoint,
            offset=log_offsets.start,
            last_record_timestamp_ms=None,
            truncated_before_offset=log_offsets.start,
            context_reset_until_ms=CONTEXT_RESET_FROM_NEXT_RECORD,
        )

    is_redis_behind = delivered is not None and (stored is None or stored.batch_number < delivered.batch_number)
    can_verify_record = checkpoint.last_record_timestamp_ms is not None and checkpoint.offset > log_offsets.start
    return RecoveryPlan(
        checkpoint=checkpoint,
        delivered_checkpoint=delivered,
        replay_target=delivered if is_redis_behind else None,
        resend_outbox=delivered is None or checkpoint.batch_number > delivered.batch_number,
        seek_offset=checkpoint.offset - 1 if can_verify_record else checkpoint.offset,
        lost_offsets=lost_offsets,
    )


def merge_replay_checkpoints(replayed: Checkpoint, target: Checkpoint) -> Checkpoint:
    """Return `target`, with the log truncation and deletion requests that the replay recorded in `replayed`."""
    has_context_reset = replayed.context_reset_until_ms >= CONTEXT_RESET_FROM_NEXT_RECORD
    return replace(
        target,
        truncated_before_offset=max(target.truncated_before_offset, replayed.truncated_before_offset),
        context_reset_until_ms=replayed.context_reset_until_ms if has_context_reset else target.context_reset_until_ms,
        deletion_request_offset=replayed.deletion_request_offset,
        deletion_request_time_ms=replayed.deletion_request_time_ms,
    )


async def finish_replay(partition: PartitionContext, now_ms: int) -> None:
    """Repeat the idle closures without emitting segments, store the replay target and invalidate `partition`."""
    target = partition.replay_target
    if target is None:
        raise PartitionStatusError(f"cannot finish a replay of {partition.name} in status {partition.status.name}")
    cursor = 0
    while True:
        cursor, open_ids = await partition.store.scan_open_ids(cursor, MAX_CONVERSATIONS_PER_UPDATE)
        idle_conversations = {
            conversation_id: state
            for conversation_id, state in (await load_conversations(partition.store, open_ids)).items()
            if state.last_offset <= target.idle_closed_offset
        }
        await partition.store_update(close_conversations(idle_conversations, partition.checkpoint).update, now_ms)
        if cursor == 0:
            break
    await partition.store_update(StateUpdate(merge_replay_checkpoints(partition.checkpoint, target)), now_ms)
    partition.invalidate()  # the next recovery seeks to the target


class RecoveryManager:
    """Takes partitions from ASSIGNED to REPLAYING or RUNNING."""

    def __init__(
        self,
        settings: Settings,
        *,
        redis: Redis,
        admin: AIOKafkaAdminClient,
        consumer: InputConsumer,
        producers: ProducerPool,
        committer: BatchCommitter,
        synchronizer: StateSynchronizer,
        deletion_log: DeletionRequestLog,
    ) -> None:
        self._settings = settings
        self._redis = redis
        self._admin = admin
        self._consumer = consumer
        self._producers = producers
        self._committer = committer
        self._synchronizer = synchronizer
        self._deletion_log = deletion_log

    async def recover_partitions(self, partitions: Sequence[PartitionContext]) -> None:
        """Recover `partitions`, which must be ASSIGNED. No batch commit or offset commit may be in progress."""
        topic_partitions = [partition.topic_partition for partition in partitions]
        partition_count = await self._verify_partition_count()
        await ensure_internal_topic(self._admin, describe_changelog_topic(self._settings, partition_count))
        if message := await find_cleanup_policy_error(self._admin, self._settings.changelog_topic):
            logger.error("%s", message)  # a broker that auto-creates a deleted topic gives it the default policy

        # 1. Fence the previous owner in Redis and Kafka, so that it can no longer change what the next steps read.
        stored_progress = await gather_all(partition.store.acquire_ownership() for partition in partitions)
        await self._producers.restart_producers(topic_partitions)

        # 2. Restore Redis where it is behind the changelog.
        commits = await self._consumer.get_offset_commits(topic_partitions)
        group_commits = {partition: parse_offset_commit(commits[partition.topic_partition]) for partition in partitions}
        recovering = [
            RecoveringPartition(
                partition, progress, select_delivered(group_commits[partition], partition.delivered_checkpoint)
            )
            for partition, progress in zip(partitions, stored_progress, strict=True)
        ]
        stateful = [each for each in recovering if each.context.topic_partition.topic == self._settings.keyed_topic]
        await self._synchronizer.restore_redis(stateful)

        # 3. Compare Redis with the group's commits and the input.
        offset_ranges = await self._consumer.get_offset_ranges(topic_partitions)
        plans = {
            each.context: _apply_plan(
                each, group_commits[each.context], offset_ranges[each.context.topic_partition], partition_count
            )
            for each in recovering
        }

        # 4. Repair the changelog, and repeat the last update, which may not have been logged or delivered.
        await self._synchronizer.repair_changelog([each for each in stateful if not plans[each.context].replay_target])
        await self._committer.commit_updates(
            {
                each.context: await _rebuild_last_update(each, plans[each.context])
                for each in recovering
                if not plans[each.context].replay_target
            }
        )
        await self._synchronizer.register_placements(stateful, partition_count)

        # 5. Resume consuming.
        await self._deletion_log.read_to_end()
        for partition, plan in plans.items():
            await self._consumer.seek(partition.topic_partition, plan.seek_offset)
            if plan.replay_target is None:
                partition.start_running()
            else:
                partition.start_replay(plan.replay_target)
        await self._committer.commit_updates(await self._deletion_log.build_deletion_updates(partitions))
        await self._committer.commit_offsets(partitions)

    async def _verify_partition_count(self) -> int:
        """Return the keyed topic's partition count, after checking that it has not decreased."""
        topic = self._settings.keyed_topic
        count = await self._consumer.count_partitions(topic)
        key = build_partition_count_key(self._settings.group, topic)
        stored_count = int(await self._redis.get(key) or count)
        if count < stored_count:
            raise CheckpointMismatchError(
                f"Topic {topic} has {count} partitions where it had {stored_count}, so it was recreated"
            )
        if count > stored_count:
            logger.warning(
                "%s has grown from %d to %d partitions: records of an existing conversation that reach another "
                "partition are dead letters until `turnstream dead-letters resend`",
                topic,
                stored_count,
                count,
            )
        await self._redis.set(key, count)
        return count


def _apply_plan(
    recovering: RecoveringPartition, group_commit: GroupCommit | None, log_offsets: range, partition_count: int
) -> RecoveryPlan:
    partition = recovering.context
    plan = plan_recovery(
        partition.name,
        stored=recovering.progress.checkpoint,
        group_commit=group_commit,
        last_delivered=partition.delivered_checkpoint,
        log_offsets=log_offsets,
    )
    _log_data_loss(partition, plan)
    partition.restore(
        stored=plan.checkpoint,
        delivered=plan.delivered_checkpoint,
        committed=group_commit.checkpoint if group_commit else None,
        partition_count=partition_count,
    )
    return plan


async def _rebuild_last_update(recovering: RecoveringPartition, plan: RecoveryPlan) -> StateUpdate:
    changed_ids = recovering.progress.changed_ids
    states = await recovering.context.store.load_states(changed_ids)
    return StateUpdate(
        plan.checkpoint,
        outbox=recovering.progress.outbox if plan.resend_outbox else [],
        serialized_states={key: states[key] for key in changed_ids if key in states},
        deleted_ids=[key for key in changed_ids if key not in states],
    )


def _log_data_loss(partition: PartitionContext, plan: RecoveryPlan) -> None:
    if plan.lost_offsets:
        logger.error("%s no longer has offsets %d to %d", partition.name, plan.lost_offsets[0], plan.lost_offsets[-1])
    # A target with batch number 0 comes from `turnstream reset`, which deletes the state deliberately.
    # A partition without a changelog is only rekeyed, and has no state to lose.
    if partition.changelog and plan.replay_target and plan.replay_target.batch_number:
        logger.warning(
            "Redis is behind on %s, and no changelog has its state: replaying from offset %d",
            partition.name,
            plan.checkpoint.offset,
        )
