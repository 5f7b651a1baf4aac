"""Time-based updates: closing idle conversations and deleting expired ones."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from redis.asyncio import Redis

from models.inference.state import ConversationState, deserialize_state, serialize_state
from models.records.events import Segment, Summary
from stream_app.kafka.consumer import InputConsumer
from stream_app.kafka.log_reader import LogReader
from stream_app.pipeline.partition import PartitionContext
from stream_app.pipeline.serializer import EventSerializer
from stream_app.settings import Settings
from stream_app.state.checkpoint import Checkpoint, StateUpdate
from stream_app.state.keys import build_forwarded_time_key
from stream_app.state.store import RedisStateStore

MAX_CONVERSATIONS_PER_UPDATE = 1000
MAX_SCAN_INTERVAL_MS = 5000
# An idle partition commits an empty update this often. That detects a fenced writer's records within the changelog's
# min.compaction.lag.ms, and lets the broker roll the active segment, which it never compacts.
HEARTBEAT_INTERVAL_MS = 60_000


class Watermark(NamedTuple):
    """A partition's end offset at a point in time."""

    time_ms: int
    end_offset: int


class ClosedConversations(NamedTuple):
    """The update that stores closed conversations, with an empty outbox, and their events."""

    update: StateUpdate
    segments: list[Segment]
    summaries: list[Summary]


class ExpirationScanner:
    """Finds idle and expired conversations.

    A partition is scanned as of a watermark's time only after it has consumed up to that watermark's end offset.
    Consumer lag therefore never makes an active conversation appear idle. With `rekey`, the watermark's time is also no
    later than the time up to which every input partition has been forwarded, which the workers share through Redis.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        redis: Redis,
        consumer: InputConsumer,
        uncommitted_reader: LogReader,
        serializer: EventSerializer,
    ) -> None:
        self._settings = settings
        self._redis = redis
        self._uncommitted_reader = uncommitted_reader
        self._consumer = consumer
        self._serializer = serializer
        self._idle_timeout_ms = int(settings.idle_seconds * 1000)
        self._retention_ms = int(settings.expiry_seconds * 1000)
        self._scan_interval_ms = min(MAX_SCAN_INTERVAL_MS, self._idle_timeout_ms // 4)
        self._next_scan_ms = 0
        self._watermarks: dict[PartitionContext, Watermark] = {}

    def is_due(self, now_ms: int) -> bool:
        """Return whether `scan_partitions` should run."""
        return now_ms >= self._next_scan_ms

    async def scan_partitions(
        self, partitions: Sequence[PartitionContext], now_ms: int
    ) -> dict[PartitionContext, StateUpdate]:
        """Advance the watermarks, schedule the next scan, and return the updates that the caller must commit."""
        self._next_scan_ms = now_ms + self._scan_interval_ms
        await self._refresh_watermarks(partitions, now_ms)
        updates = {}
        for partition, watermark in list(self._watermarks.items()):
            if not await self._has_reached_offset(partition, watermark.end_offset):
                continue
            if partition.topic_partition.topic != self._settings.keyed_topic:
                await self._redis.set(self._build_forwarded_time_key(partition.index), watermark.time_ms)
            elif update := await self._build_update(partition, watermark.time_ms):
                updates[partition] = update
                self._next_scan_ms = now_ms  # the update size is limited, so more conversations may be due
                continue
            del self._watermarks[partition]
        for partition in partitions:
            if partition not in updates and now_ms - partition.updated_at_ms >= HEARTBEAT_INTERVAL_MS:
                updates[partition] = StateUpdate(
                    replace(partition.checkpoint, batch_number=partition.next_batch_number)
                )
        return updates

    async def _refresh_watermarks(self, partitions: Sequence[PartitionContext], now_ms: int) -> None:
        """Keep one watermark for each partition that is not replaying."""
        eligible = [partition for partition in partitions if not partition.is_replaying]
        self._watermarks = {
            partition: watermark for partition, watermark in self._watermarks.items() if partition in eligible
        }
        missing = {partition.topic_partition: partition for partition in eligible if partition not in self._watermarks}
        if not missing:
            return
        keyed_time_ms = min(now_ms, await self._read_forwarded_time()) if self._settings.rekey else now_ms
        # The last stable offset would exclude committed records that follow an open transaction.
        for topic_partition, end_offset in (await self._uncommitted_reader.get_end_offsets(list(missing))).items():
            time_ms = keyed_time_ms if topic_partition.topic == self._settings.keyed_topic else now_ms
            self._watermarks[missing[topic_partition]] = Watermark(time_ms, end_offset)

    async def _read_forwarded_time(self) -> int:
        """Return a time before which every input record has been forwarded to the keyed topic."""
        commands = self._redis.pipeline(transaction=False)
        for index in range(await self._consumer.count_partitions(self._settings.input_topic)):
            commands.get(self._build_forwarded_time_key(index))
        return min(int(time_ms or 0) for time_ms in await commands.execute())

    def _build_forwarded_time_key(self, partition_index: int) -> str:
        return build_forwarded_time_key(self._settings.group, self._settings.input_topic, partition_index)

    async def _has_reached_offset(self, partition: PartitionContext, offset: int) -> bool:
        if partition.checkpoint.offset >= offset:
            return True
        return await self._consumer.get_position(partition.topic_partition) >= offset

    async def _build_update(self, partition: PartitionContext, time_ms: int) -> StateUpdate | None:
        store = partition.store
        idle_ids = await store.find_idle_ids(time_ms - self._idle_timeout_ms, MAX_CONVERSATIONS_PER_UPDATE)
        expired_ids = await store.find_expired_ids(time_ms - self._retention_ms, MAX_CONVERSATIONS_PER_UPDATE)
        if not idle_ids and not expired_ids:
            await store.verify_ownership()  # a Redis that has lost data has no idle conversations either
            return None
        conversations = await load_conversations(store, idle_ids)
        idle_closed_offset = partition.checkpoint.idle_closed_offset
        if len(idle_ids) < MAX_CONVERSATIONS_PER_UPDATE:  # otherwise idle conversations with lower offsets may remain
            idle_closed_offset = max([idle_closed_offset, *(state.last_offset for state in conversations.values())])
        checkpoint = replace(
            partition.checkpoint, batch_number=partition.next_batch_number, idle_closed_offset=idle_closed_offset
        )
        update, segments, summaries = close_conversations(conversations, checkpoint)
        update.outbox = self._serializer.serialize_closing_events(segments, summaries)
        update.deleted_ids = expired_ids
        return update


async def load_conversations(store: RedisStateStore, conversation_ids: Collection[str]) -> dict[str, ConversationState]:
    """Load and deserialize states. A missing or corrupt state becomes an empty one with a pending context reset."""
    serialized_states = await store.load_states(conversation_ids)
    conversations = {}
    for conversation_id in conversation_ids:
        state = deserialize_state(serialized_states.get(conversation_id, b""))
        conversations[conversation_id] = state or ConversationState(context_reset_pending=True)
    return conversations


def close_conversations(conversations: Mapping[str, ConversationState], checkpoint: Checkpoint) -> ClosedConversations:
    """Close `conversations` in place with the reason "idle"."""
    segments = []
    summaries = []
    serialized_states = {}
    for conversation_id, state in conversations.items():
        events = state.close_conversation(conversation_id, "idle")
        segments += events.segments
        summaries += events.summaries
        serialized_states[conversation_id] = serialize_state(state)
    update = StateUpdate(checkpoint, conversations=conversations, serialized_states=serialized_states)
    return ClosedConversations(update, segments, summaries)
