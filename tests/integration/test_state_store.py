"""`RedisStateStore` and its Lua scripts against a real Redis."""

import asyncio
from itertools import batched

import pytest
from redis.asyncio import Redis

from models.errors import ServiceUnavailableError
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.inference.state import ConversationState, serialize_state
from models.records.utterance import parse_utterance
from stream_app.kafka.producer import ProducerRecord
from stream_app.state import placement
from stream_app.state.checkpoint import Checkpoint, StateUpdate
from stream_app.state.keys import build_partition_keys
from stream_app.state.placement import Claim, PlacementIndex
from stream_app.state.store import FencedError, RedisStateStore
from tests.support.data import generate_conversations
from tests.unit.stream_app.fakes import make_record

KEYS = build_partition_keys("group", "topic", 0)


def run_with_redis(server, scenario):
    async def run_scenario():
        async with Redis.from_url(server.url) as redis:
            await scenario(redis)

    asyncio.run(run_scenario())


def test_state_round_trip_through_redis_preserves_labels(bundle, redis_server):
    model = LoadedModel(bundle)
    utterances = [parse_utterance(record, str(index)) for index, record in enumerate(generate_conversations(40))]

    async def scenario(redis):
        labels = []
        for batch in batched(utterances, 9, strict=False):
            store = RedisStateStore(redis, KEYS, cache_size=0)
            await store.acquire_ownership()
            states = await store.load_states(utterance.conversation_id for utterance in batch)
            [result] = label_batches([UtteranceBatch(batch, states)], model)
            update = StateUpdate(
                Checkpoint(),
                conversations=result.conversations,
                serialized_states=result.states,
                opened_ids=result.opened_ids,
            )
            await store.commit_update(update, now_ms=0)
            labels += result.labels
        assert labels == label_batches([UtteranceBatch(utterances, {})], model)[0].labels

    run_with_redis(redis_server, scenario)


def test_new_owner_receives_outbox_and_fences_previous_owner(redis_server):
    conversation_id = 'a"\x00é'
    outbox = [
        ProducerRecord("labels", b"key", b"\x00\xff"),
        ProducerRecord("rejected", None, b"{}", (("trace", b"1"), ("empty", None))),
    ]
    first_update = StateUpdate(
        Checkpoint(offset=5, batch_number=1), outbox=outbox, serialized_states={conversation_id: b"\x00one"}
    )
    second_update = StateUpdate(Checkpoint(offset=9, batch_number=2), serialized_states={conversation_id: b"two"})

    async def scenario(redis):
        previous_owner = RedisStateStore(redis, KEYS, cache_size=10)
        new_owner = RedisStateStore(redis, KEYS, cache_size=10)
        assert await previous_owner.acquire_ownership() == (None, [], [])
        await previous_owner.commit_update(first_update, now_ms=0)
        assert await new_owner.acquire_ownership() == (
            Checkpoint(offset=5, batch_number=1, replay_start_offset=5),
            outbox,
            [conversation_id],
        )
        with pytest.raises(FencedError):
            await previous_owner.commit_update(second_update, now_ms=0)
        with pytest.raises(FencedError):
            await previous_owner.clear_outbox()
        assert await new_owner.load_states([conversation_id]) == {conversation_id: b"\x00one"}
        await redis.flushall()
        with pytest.raises(FencedError):
            await new_owner.commit_update(second_update, now_ms=0)

    run_with_redis(redis_server, scenario)


def test_cache_evicts_least_recently_updated_state(redis_server):
    async def scenario(redis):
        store = RedisStateStore(redis, KEYS, cache_size=2)
        await store.acquire_ownership()
        for conversation_id in ["a", "b", "a", "c"]:
            await store.commit_update(StateUpdate(Checkpoint(), serialized_states={conversation_id: b"x"}), now_ms=0)
        await redis.flushall()  # only cached states remain readable
        assert set(await store.load_states(["a", "b", "c"])) == {"a", "c"}

    run_with_redis(redis_server, scenario)


async def yield_pages(*pages):
    for page in pages:
        yield page


def test_claims_wait_for_every_partition_and_detect_lost_entries(redis_server, monkeypatch):
    monkeypatch.setattr(placement, "REBUILD_TIMEOUT_SECONDS", 0)
    claims = [Claim("old", 1), Claim("new", 1), Claim("new", 0)]

    async def scenario(redis):
        index = PlacementIndex(redis, "owners")
        await index.register_partition(1, yield_pages(), claim_count=5)
        with pytest.raises(ServiceUnavailableError):
            await index.claim_conversations(claims[:2], {1: 5}, partition_count=2)
        await index.register_partition(0, yield_pages(["old"]), claim_count=0)
        result = await index.claim_conversations(claims, {0: 0, 1: 5}, partition_count=2)
        assert result == ([claims[0], claims[2]], {0: 0, 1: 6})
        with pytest.raises(FencedError):
            await index.verify_markers({1: 7})
        await index.release_conversations(0, ["old", "new"])
        assert await index.find_owners(["old", "new"]) == {1}

    run_with_redis(redis_server, scenario)


def test_interrupted_restore_leaves_no_state(redis_server):
    state = serialize_state(ConversationState(version="v1"))

    async def scenario(redis):
        store = RedisStateStore(redis, KEYS, cache_size=10)
        await store.acquire_ownership()
        await store.restore_states([make_record(0, state, b"a", timestamp_ms=5), make_record(1, state, b"b")])
        assert store.state_count == 2
        assert await store.find_idle_ids(cutoff_ms=5, limit=10) == ["a"]
        assert await store.acquire_ownership() == (None, [], [])
        assert await store.load_states(["a", "b"]) == {}

    run_with_redis(redis_server, scenario)
