"""One partition's state in Redis, behind a write-through LRU cache.

The states, the checkpoint and the outbox share one hash, so Redis can only lose them together.
"""

import secrets
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import batched
from typing import NamedTuple

import orjson
from aiokafka import ConsumerRecord
from msgspec.structs import replace
from redis.asyncio import Redis

from models.inference.state import ConversationState, deserialize_state
from stream_app.kafka.producer import ProducerRecord
from stream_app.state.checkpoint import Checkpoint, StateUpdate, decode_checkpoint, encode_checkpoint
from stream_app.state.keys import METADATA_PREFIX, PartitionKeys
from stream_app.state.outbox import decode_outbox

STATES_PER_PAGE = 2000  # bounds the time for which one command blocks Redis
CHECKPOINT_FIELD = METADATA_PREFIX + b"progress"
_FENCE_FIELD = METADATA_PREFIX + b"fence"


class FencedError(Exception):
    """Another worker has acquired or written to a partition, or Redis has lost data."""


class StoredProgress(NamedTuple):
    """What the previous owner of a partition left in Redis."""

    checkpoint: Checkpoint | None
    outbox: list[ProducerRecord]
    changed_ids: list[str]  # the conversations that the last update wrote or deleted


@cache
def load_script(name: str) -> str:
    """Return the source of the Lua script `name` in this package."""
    return files("stream_app.state").joinpath(f"{name}.lua").read_text(encoding="utf-8")


class RedisStateStore:
    """The state store of one partition. Call `acquire_ownership` before writing, and again after any failure.

    Attributes:
        keys: The partition's keys.
        state_count: The number of states after this owner's last write.
    """

    def __init__(self, redis: Redis, keys: PartitionKeys, cache_size: int) -> None:
        self.keys = keys
        self.state_count = 0
        self._redis = redis
        self._commit_script = redis.register_script(load_script("commit"))
        self._cache: OrderedDict[str, bytes] = OrderedDict()  # least recently written first
        self._cache_size = cache_size
        self._owner_id = ""
        self._commit_count = 0
        self._needs_clearing = False

    async def acquire_ownership(self) -> StoredProgress:
        """Fence any previous owner, and return its checkpoint and outbox."""
        self._cache = OrderedDict()
        self._owner_id = secrets.token_hex(8)
        self._commit_count = 0
        encoded_checkpoint, encoded_outbox, encoded_manifest, oldest_offset = await self._redis.eval(
            load_script("acquire"), len(self.keys), *self.keys, self._build_fencing_token(self._commit_count)
        )
        checkpoint = None
        if encoded_checkpoint:
            checkpoint = _replace_replay_start(decode_checkpoint(encoded_checkpoint, "Redis"), int(oldest_offset))
        changed_ids = []
        if encoded_manifest:
            manifest = orjson.loads(encoded_manifest)
            changed_ids = manifest["state_ids"] + manifest["deleted_ids"]
        return StoredProgress(checkpoint, decode_outbox(encoded_outbox or b""), changed_ids)

    async def verify_ownership(self) -> None:
        """Raise `FencedError` if the fencing token does not match."""
        await self.read_states([])

    async def read_states(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return the stored states of the encoded conversation IDs `keys`. Raise `FencedError` if Redis lost data."""
        fencing_token, *states = await self._redis.hmget(self.keys.states, [_FENCE_FIELD, *keys])
        if fencing_token != self._build_fencing_token(self._commit_count).encode():
            raise FencedError
        return {key: state for key, state in zip(keys, states, strict=True) if state is not None}

    async def scan_states(self) -> AsyncIterator[dict[bytes, bytes]]:
        """Yield all states in pages, by encoded conversation ID. Raise `FencedError` if Redis lost data."""
        cursor = 0
        while True:
            cursor, fields = await self._redis.hscan(self.keys.states, cursor, count=STATES_PER_PAGE)
            yield {key: state for key, state in fields.items() if not key.startswith(METADATA_PREFIX)}
            if cursor == 0:
                await self.verify_ownership()
                return

    async def scan_ids(self) -> AsyncIterator[list[str]]:
        """Yield the conversation IDs of `scan_states`."""
        async for states in self.scan_states():
            yield [key.decode() for key in states]

    async def clear_states(self) -> None:
        """Delete the states, the checkpoint and the outbox. Raise `FencedError` if the fencing token does not match."""
        await self._run_fenced_script("clear_states")
        self._cache = OrderedDict()
        self.state_count = 0

    async def restore_states(self, records: Iterable[ConsumerRecord]) -> None:
        """Apply changelog `records` with distinct keys. Until the next `commit_update`, Redis has no checkpoint."""
        for page in batched(records, STATES_PER_PAGE, strict=False):
            states = {record.key.decode(): record.value for record in page if record.value is not None}
            update = StateUpdate(
                Checkpoint(),
                conversations={key: deserialize_state(state) or ConversationState() for key, state in states.items()},
                serialized_states=states,
                opened_ids=states,
                deleted_ids=[record.key.decode() for record in page if record.value is None],
            )
            update_times = {record.key.decode(): str(record.timestamp) for record in page}
            await self._run_commit_script(update, b"", now_ms=0, update_times=update_times)

    async def load_states(self, conversation_ids: Iterable[str]) -> Mapping[str, bytes]:
        """Return a mapping that includes the serialized state of each stored ID in `conversation_ids`.

        The mapping is the cache itself. It may hold other IDs, and is valid only until the next `commit_update`.
        """
        states = self._cache
        missing_ids = [conversation_id for conversation_id in set(conversation_ids) if conversation_id not in states]
        if missing_ids:
            stored_states = await self._redis.hmget(self.keys.states, missing_ids)
            for conversation_id, state in zip(missing_ids, stored_states, strict=True):
                if state is not None:
                    states[conversation_id] = state
        return states

    async def commit_update(self, update: StateUpdate, now_ms: int) -> Checkpoint:
        """Store `update` atomically, and return its checkpoint with the current `replay_start_offset`.

        Raises:
            FencedError: The fencing token does not match. Nothing was stored.
        """
        oldest_offset = await self._run_commit_script(update, encode_checkpoint(update.checkpoint), now_ms, {})
        self._needs_clearing = bool(update.outbox or update.deleted_ids)
        self._update_cache(update)
        return _replace_replay_start(update.checkpoint, oldest_offset)

    async def clear_outbox(self) -> None:
        """Delete the outbox of the last commit. Raise `FencedError` if the fencing token does not match."""
        if self._needs_clearing:
            await self._run_fenced_script("clear_outbox")
            self._needs_clearing = False

    async def find_idle_ids(self, cutoff_ms: int, limit: int) -> list[str]:
        """Return up to `limit` open conversations that were last updated at or before `cutoff_ms`."""
        return await self._find_ids(self.keys.open, cutoff_ms, limit)

    async def find_expired_ids(self, cutoff_ms: int, limit: int) -> list[str]:
        """Return up to `limit` closed conversations that were last updated at or before `cutoff_ms`."""
        return await self._find_ids(self.keys.closed, cutoff_ms, limit)

    async def scan_open_ids(self, cursor: int, count: int) -> tuple[int, list[str]]:
        """Run one ZSCAN step over the open conversations. Return the next cursor, which is 0 at the end, and IDs."""
        cursor, entries = await self._redis.zscan(self.keys.open, cursor, count=count)
        return cursor, [member.decode() for member, _ in entries]

    async def _run_commit_script(
        self, update: StateUpdate, encoded_checkpoint: bytes, now_ms: int, update_times: Mapping[str, str]
    ) -> int:
        """Return the oldest open conversation's offset. `update_times` overrides `now_ms` by conversation ID."""
        arguments = [
            self._build_fencing_token(self._commit_count),
            self._build_fencing_token(self._commit_count + 1),
            encoded_checkpoint,
            memoryview(update.encoded_outbox),  # the client sends a memoryview without copying it
            now_ms,
            _encode_manifest(update, update_times),
            b"".join(update.serialized_states.values()),
        ]
        result = await self._commit_script(self.keys, arguments)
        if result is None:
            raise FencedError
        self._commit_count += 1
        oldest_offset, self.state_count = result
        return int(oldest_offset)

    async def _run_fenced_script(self, name: str) -> None:
        fencing_token = self._build_fencing_token(self._commit_count)
        if await self._redis.eval(load_script(name), len(self.keys), *self.keys, fencing_token) is None:
            raise FencedError

    async def _find_ids(self, key: str, cutoff_ms: int, limit: int) -> list[str]:
        return [member.decode() for member in await self._redis.zrangebyscore(key, "-inf", cutoff_ms, 0, limit)]

    def _build_fencing_token(self, commit_count: int) -> str:
        # The count makes a failover to a lagging replica a token mismatch too.
        return f"{self._owner_id}:{commit_count}"

    def _update_cache(self, update: StateUpdate) -> None:
        states = self._cache
        for conversation_id, state in update.serialized_states.items():
            states[conversation_id] = state
            states.move_to_end(conversation_id)
        for conversation_id in update.deleted_ids:
            states.pop(conversation_id, None)
        for _ in range(len(states) - self._cache_size):
            states.popitem(last=False)


def _encode_manifest(update: StateUpdate, update_times: Mapping[str, str]) -> bytes:
    """Encode the ID lists that commit.lua reads. A conversation is open if it has a model version."""
    conversations = update.conversations
    opened_ids = [conversation_id for conversation_id in update.opened_ids if conversations[conversation_id].version]
    origins: list[str] = []  # ZADD arguments: score, member, ...
    for conversation_id in opened_ids:
        origins += (str(conversations[conversation_id].first_offset), conversation_id)
    return orjson.dumps(
        {
            "state_ids": list(update.serialized_states),
            "state_lengths": list(map(len, update.serialized_states.values())),
            "open_ids": [conversation_id for conversation_id, state in conversations.items() if state.version],
            "closed_ids": [conversation_id for conversation_id, state in conversations.items() if not state.version],
            "opened_ids": opened_ids,
            "origins": origins,
            "deleted_ids": list(update.deleted_ids),
            "update_times": update_times,
        }
    )


def _replace_replay_start(checkpoint: Checkpoint, oldest_offset: int) -> Checkpoint:
    """Set `replay_start_offset` from a script's result, which is negative if no conversation is open."""
    return replace(checkpoint, replay_start_offset=checkpoint.offset if oldest_offset < 0 else oldest_offset)
