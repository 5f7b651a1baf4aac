import random
from collections import Counter, defaultdict
from itertools import batched

import pytest

from models.bundles.starters import load_starter
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.inference.state import deserialize_state
from models.inference.summary import ConversationTotals
from models.records.utterance import Utterance, parse_utterance
from tests.support.data import REPOSITORY_ROOT, generate_conversations


@pytest.fixture(scope="module")
def model():
    return LoadedModel(load_starter("sgd"))


def run_engine(model, utterances, batch_size, **options):
    states = {}
    labels = []
    summaries = []
    for batch in batched(utterances, batch_size, strict=False):
        [result] = label_batches([UtteranceBatch(batch, states, **options)], model)
        states |= result.states
        labels += filter(None, result.labels)
        summaries += result.summaries
    return labels, sorted(summaries, key=lambda summary: summary["event_id"])


@pytest.mark.parametrize(
    ("turns", "expected_reason", "expected_topics"),
    [
        ([(None, 1.0)] * 5 + [("billing", 0.5)], ("billing", 0.5), ["billing"]),
        ([("delivery", 0.4), ("delivery", 0.4), ("billing", 0.9)], ("billing", 0.3), ["delivery", "billing"]),
        ([("billing", 0.5), (None, 0.9)], (None, None), ["billing"]),
        ([(None, 1.0)], (None, None), []),
        ([(None, None)], (None, None), []),
    ],
)
def test_contact_reason_has_the_largest_summed_confidence(turns, expected_reason, expected_topics):
    totals = ConversationTotals("e", 0, None, 0)
    for topic, confidence in turns:
        totals.add_turn("inform", topic, confidence)
    assert totals.compute_contact_reason() == expected_reason
    assert totals.list_topics() == expected_topics


@pytest.mark.parametrize("starter", ["sgd", "switchboard"])
def test_summaries_agree_with_the_labels_at_every_batch_size(starter):
    model = LoadedModel(load_starter(starter))
    records = generate_conversations(20)
    utterances = [parse_utterance(record | {"timestamp": index}, f"e{index}") for index, record in enumerate(records)]
    labels, summaries = run_engine(model, utterances, len(utterances))
    assert run_engine(model, utterances, random.Random(0).randint(2, 9))[1] == summaries
    labels_by_id = defaultdict(list)
    for label in labels:
        labels_by_id[label["conversation_id"]].append(label)
    assert len(summaries) == len(labels_by_id) == 20
    for summary in summaries:
        turns = labels_by_id[summary["conversation_id"]]
        assert summary["event_id"] == f"{turns[0]['event_id']}:summary"
        assert summary["turn_count"] == len(turns)
        assert summary["act_counts"] == Counter(label["act"] for label in turns)
        assert summary["topics"] == list(dict.fromkeys(label["topic"] for label in turns if label["topic"]))
        assert (summary["started_at"], summary["ended_at"]) == (turns[0]["timestamp"], turns[-1]["timestamp"])
        assert (summary["reason"], summary["model_version"]) == ("end", model.version)


@pytest.mark.parametrize("batch_size", [1, 10])
def test_each_reopening_has_one_summary(model, batch_size):
    utterances = [
        Utterance("e0", "c", "I need a cab", record_timestamp_ms=1000, passthrough_fields={"queue": "sales"}),
        Utterance("e1", "c", "For two", record_timestamp_ms=2000),
        Utterance("e2", "c", "Find me a hotel", record_timestamp_ms=9000, end=True),
        Utterance("e3", "c", None, record_timestamp_ms=9001, end=True),
    ]
    _, summaries = run_engine(model, utterances, batch_size, idle_timeout_ms=5000)
    fields = [(each["reason"], each["topic"], each["turn_count"], each.get("queue")) for each in summaries]
    assert fields == [("idle", "ridesharing", 2, "sales"), ("end", "hotels", 1, None)]
    assert summaries[0]["ended_at"] == "1970-01-01T00:00:02.000+00:00"


def test_state_of_release_0_2_is_summarized_from_its_open_segment():
    state = deserialize_state((REPOSITORY_ROOT / "tests/fixtures/format-1/samples/state.bin").read_bytes())
    [summary] = state.close_conversation("c", "idle").summaries
    assert (summary["topic"], summary["turn_count"], summary["act_counts"]) == ("billing", 1, {"inform": 2})
    assert state.close_conversation("c", "idle").summaries == []
