"""Holding the records of a tenant that has no model, and releasing them in order."""

import asyncio
import random
from unittest.mock import Mock

import pytest

from models.errors import ServiceUnavailableError
from models.inference.engine import UtteranceBatch
from models.inference.state import serialize_state
from models.records.utterance import Utterance
from stream_app.pipeline.deserializer import HELD_HEADER_NAME, DecodedBatch
from stream_app.pipeline.held_records import hold_records
from stream_app.pipeline.key_validation import PartitionInput
from stream_app.pipeline.processor import BatchProcessor
from stream_app.settings import Settings
from tests.unit.stream_app.fakes import make_record


def process_records(messages, states, unavailable_tenants):
    """Return the admitted and the held `messages`, each a (value, headers) pair. A value is b"INDEX ID ID..."."""
    records = [make_record(offset, value, headers=headers) for offset, (value, headers) in enumerate(messages)]
    utterances = [
        Utterance("e", conversation_id, "Hello", offset=record.offset, tenant=conversation_id[0])
        for record in records
        for conversation_id in record.value.decode().split()[1:]
    ]
    decoded = DecodedBatch(utterances)
    changed_states = hold_records(PartitionInput(records, decoded, states), unavailable_tenants, -1)
    states |= {conversation_id: serialize_state(state) for conversation_id, state in changed_states.items()}
    admitted = [messages[offset] for offset in dict.fromkeys(utterance.offset for utterance in decoded.utterances)]
    return admitted, [(record.value, record.headers) for record, _ in decoded.rejected_records]


@pytest.mark.parametrize("seed", range(20))
def test_each_conversation_gets_its_records_once_and_in_order(seed):
    rng = random.Random(seed)
    conversation_ids = ["a1", "a2", "b1", "b2"]
    id_lists = [rng.sample(conversation_ids, rng.choice([1, 1, 2])) for _ in range(40)]
    values = [" ".join([str(index), *ids]).encode() for index, ids in enumerate(id_lists)]
    unsent = [(value, ()) for value in values]
    states = {}
    dead_letters = []
    labelled = []
    for step in range(200):
        messages = [unsent.pop(0) for _ in range(min(2, len(unsent)))]
        if rng.random() < 0.4:  # a resend, possibly before the repair
            messages += dead_letters
            dead_letters = []
        unavailable_tenants = {"a"} if step < 10 else set()
        admitted, held = process_records(messages, states, unavailable_tenants)
        assert not (unavailable_tenants and any(b" a" in value for value, _ in admitted))
        labelled += [value for value, _ in admitted]
        dead_letters += held
    for conversation_id in map(str.encode, conversation_ids):
        expected = [value for value in values if conversation_id in value]
        assert [value for value in labelled if conversation_id in value] == expected


@pytest.mark.parametrize("header_value", [None, b"", b"x", b"7", b"0,0", b"-1"])
def test_record_with_an_invalid_sequence_number_is_held_last(header_value):
    states = {}
    process_records([(b"0 a1", ())], states, {"a"})
    admitted, held = process_records([(b"1 a1", [(HELD_HEADER_NAME, header_value)])], states, set())
    assert not admitted
    assert held == [(b"1 a1", ((HELD_HEADER_NAME, b"1"),))]


def test_replay_waits_for_an_unavailable_tenant():
    dependencies = dict.fromkeys(["placements", "deserializer", "serializer", "deletion_log"])
    processor = BatchProcessor(Settings(), model_manager=Mock(unavailable_tenants={"a"}), **dependencies)
    decoded = DecodedBatch([Utterance("e", "a1", "Hello", tenant="a")])
    inputs = {Mock(is_replaying=True): PartitionInput([make_record(0)], decoded, {})}
    with pytest.raises(ServiceUnavailableError, match="until every tenant's version loads"):
        asyncio.run(processor._run_engine_with_holds(inputs, [UtteranceBatch(decoded.utterances, {})]))
