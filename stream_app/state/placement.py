"""The index of the partition that owns each conversation, shared by all workers in one Redis hash.

A partition claims a conversation before it creates the state, so the index can be rebuilt from the states. The hash
also holds a marker for each partition: its claim count. A marker that is missing, or lower than the count in the
partition's checkpoint, shows that Redis has lost entries. No claim is granted until every marker is present.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import orjson
from redis.asyncio import Redis

from models.errors import ServiceUnavailableError
from stream_app.state.keys import build_placement_field
from stream_app.state.store import FencedError, load_script

REBUILD_TIMEOUT_SECONDS = 3.0  # shorter than the drain timeout of a rebalance, which waits for the current batch
REBUILD_POLL_INTERVAL_SECONDS = 0.05


class Claim(NamedTuple):
    """A request by `partition` to own a conversation."""

    conversation_id: str
    partition: int


class ClaimResult(NamedTuple):
    """The claims that were refused, and the new claim count of each partition."""

    refused_claims: list[Claim]
    claim_counts: dict[int, int]


class PlacementIndex:
    """The placement index of one group and keyed topic, stored under `key`."""

    def __init__(self, redis: Redis, key: str) -> None:
        self._redis = redis
        self._key = key
        self._claim_script = redis.register_script(load_script("claim"))

    async def claim_conversations(
        self, claims: Sequence[Claim], claim_counts: Mapping[int, int], partition_count: int
    ) -> ClaimResult:
        """Grant each of `claims`, in order, unless another partition owns the conversation.

        Args:
            claims: The claims.
            claim_counts: The current claim counts of the caller's partitions, including all those in `claims`.
            partition_count: The number of partitions of the keyed topic.

        Raises:
            FencedError: Redis has lost entries of a partition in `claim_counts`.
            ServiceUnavailableError: Another partition has not been registered within `REBUILD_TIMEOUT_SECONDS`.
        """
        request = orjson.dumps(
            {
                "partitions": list(map(str, claim_counts)),
                "min_claim_counts": list(claim_counts.values()),
                "partition_count": partition_count,
                "fields": [build_placement_field(claim.conversation_id) for claim in claims],
                "claimants": [str(claim.partition) for claim in claims],
            }
        )
        deadline = time.monotonic() + REBUILD_TIMEOUT_SECONDS
        while True:
            status, *result = await self._claim_script([self._key], [request])
            if status == b"stale":
                raise FencedError
            if status == b"ok":
                refused_indices, new_counts = result
                return ClaimResult(
                    [claims[index] for index in refused_indices], dict(zip(claim_counts, new_counts, strict=True))
                )
            if time.monotonic() > deadline:
                raise ServiceUnavailableError("cannot start a conversation until every partition has been recovered")
            await asyncio.sleep(REBUILD_POLL_INTERVAL_SECONDS)

    async def verify_markers(self, claim_counts: Mapping[int, int]) -> None:
        """Raise `FencedError` if Redis has lost entries of a partition in `claim_counts`."""
        await self.claim_conversations([], claim_counts, partition_count=0)

    async def release_conversations(self, partition: int, conversation_ids: Collection[str]) -> None:
        """Delete the entries of those `conversation_ids` that `partition` owns."""
        if conversation_ids:
            await self._redis.eval(load_script("release"), 1, self._key, partition, _encode_fields(conversation_ids))

    async def find_owners(self, conversation_ids: Iterable[str]) -> set[int]:
        """Return the partitions that own any of `conversation_ids`, which must not be empty."""
        owners = await self._redis.hmget(self._key, list(map(build_placement_field, conversation_ids)))
        return {int(owner) for owner in owners if owner is not None}

    async def read_markers(self, partition_count: int) -> dict[int, int]:
        """Return the claim count of each registered partition."""
        markers = await self._redis.hmget(self._key, list(map(_build_marker_field, range(partition_count))))
        return {partition: int(marker) for partition, marker in enumerate(markers) if marker and marker.isdigit()}

    async def delete_markers(self, partition_count: int) -> None:
        """Suspend all claims until the owner of every partition has registered it again."""
        await self._redis.hdel(self._key, *map(_build_marker_field, range(partition_count)))

    async def register_partition(self, partition: int, id_pages: AsyncIterable[list[str]], claim_count: int) -> None:
        """Make `partition` the owner of the conversations in `id_pages`, then set its marker to `claim_count`.

        Raises:
            FencedError: Redis lost data during the registration, or another worker started one.
        """
        marker = _generate_pending_marker()
        await self._redis.hset(self._key, _build_marker_field(partition), marker)
        async for conversation_ids in id_pages:
            next_marker = _generate_pending_marker()
            await self._register_page(partition, marker, next_marker, conversation_ids)
            marker = next_marker
        await self._register_page(partition, marker, str(claim_count), [])

    async def _register_page(
        self, partition: int, expected_marker: str, next_marker: str, conversation_ids: list[str]
    ) -> None:
        arguments = [partition, expected_marker, next_marker, _encode_fields(conversation_ids)]
        if await self._redis.eval(load_script("register"), 1, self._key, *arguments) is None:
            raise FencedError


def _encode_fields(conversation_ids: Iterable[str]) -> bytes:
    return orjson.dumps(list(map(build_placement_field, conversation_ids)))


def _build_marker_field(partition: int) -> str:
    return f"#{partition}"


def _generate_pending_marker() -> str:
    return f"pending:{secrets.token_hex(8)}"
