import pytest

from models.bundles.starters import load_starter
from models.features.speakers import compute_transitions
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.inference.state import MAX_RECENT_IDS, ConversationState
from models.records.utterance import HistoryPosition, Utterance
from stream_app import Labeler

TAXI_TEXT = "I need a cab to the airport"
WEATHER_TEXT = "What is the weather forecast? Will it rain?"


@pytest.fixture(scope="module")
def model():
    return LoadedModel(load_starter("sgd"))


def make_utterance(text, speaker="customer", **fields):
    return Utterance(f"e{fields.get('offset', 0)}", "c", text, speaker, **fields)


def run_engine(model, utterances, states=None, **batch_options):
    [result] = label_batches([UtteranceBatch(utterances, states or {}, **batch_options)], model)
    return result


def get_counters(result):
    return [label and (label["turn"], label["segment"], label["context_reset"]) for label in result.labels]


def test_topic_change_and_end_each_close_a_segment(model):
    utterances = [
        make_utterance(TAXI_TEXT, timestamp="t0"),
        make_utterance("Two seats", timestamp="t1"),
        make_utterance(WEATHER_TEXT, offset=2, end=True),
    ]
    result = run_engine(model, utterances)
    assert [label["segment_start"] for label in result.labels] == [True, False, True]
    fields = ("event_id", "topic", "reason", "first_turn", "last_turn")
    assert [tuple(segment[field] for field in fields) for segment in result.segments] == [
        ("e0:segment", "ridesharing", "new_topic", 0, 1),
        ("e2:segment", "weather", "end", 2, 2),
    ]
    assert (result.segments[0]["started_at"], result.segments[0]["ended_at"]) == ("t0", "t1")


def test_reopened_conversation_keeps_counters_and_resets_context(model):
    end_marker = make_utterance(None, end=True)
    utterances = [make_utterance(WEATHER_TEXT), end_marker, end_marker, make_utterance(TAXI_TEXT)]
    result = run_engine(model, utterances)
    assert get_counters(result) == [(0, 0, False), None, None, (1, 1, True)]
    [label_without_context] = run_engine(model, [make_utterance(TAXI_TEXT)]).labels
    assert result.labels[3]["topic_confidence"] == label_without_context["topic_confidence"]
    assert len(result.segments) == 1
    assert run_engine(model, utterances[2:], run_engine(model, utterances[:2]).states).states == result.states


def test_duplicate_utterance_id_does_not_change_state(model):
    first = make_utterance(TAXI_TEXT, utterance_id="1")
    second = make_utterance("Two seats", utterance_id="2")
    assert run_engine(model, [first, second, first]).states == run_engine(model, [first, second]).states
    assert get_counters(run_engine(model, [first, first, second])) == [(0, 0, False), None, (1, 0, False)]


def test_recent_ids_evict_the_oldest():
    state = ConversationState()
    for index in range(MAX_RECENT_IDS + 1):
        state.record_id(str(index))
    assert [index for index in range(MAX_RECENT_IDS + 1) if not state.is_duplicate(str(index))] == [0]


def test_state_queries_do_not_mutate():
    state = ConversationState()
    assert not state.is_duplicate("1")
    assert not state.is_in_history(HistoryPosition([10, 20], 1))
    assert state == ConversationState()


@pytest.mark.parametrize(
    ("previous_hashes", "prefix_hashes", "expected"),
    [
        ([10, 20], [10, 20, 30], [False, False, True]),
        ([10, 20], [10, 20], [False, False]),
        ([10, 20], [10, 21, 31], [True, True, True]),
        ([10], [10], [True]),
    ],
    ids=["extended", "resent", "edited", "single message"],
)
def test_resent_history_is_not_labelled_again(model, previous_hashes, prefix_hashes, expected):
    def make_record(hashes):
        return [make_utterance("ok", history=HistoryPosition(hashes, index)) for index in range(len(hashes))]

    states = run_engine(model, make_record(previous_hashes)).states
    assert [label is not None for label in run_engine(model, make_record(prefix_hashes), states).labels] == expected


def test_timestamp_gaps_close_and_then_expire_a_conversation(model):
    utterances = [make_utterance(TAXI_TEXT, record_timestamp_ms=timestamp_ms) for timestamp_ms in (1, 11, 22, 200)]
    result = run_engine(model, utterances, idle_timeout_ms=10, expiry_timeout_ms=100)
    assert get_counters(result) == [(0, 0, False), (1, 0, False), (2, 1, True), (0, 0, False)]
    assert [segment["reason"] for segment in result.segments] == ["idle", "idle"]


def test_corrupt_state_resets_context_and_is_counted(model):
    utterances = [make_utterance(TAXI_TEXT), make_utterance("Two seats")]
    initial_result = run_engine(model, utterances)
    assert initial_result.corrupt_state_count == 0
    assert run_engine(model, utterances, initial_result.states).corrupt_state_count == 0
    data = initial_result.states["c"]
    for corrupt_data in (b"", data[:-1], b"\x02" + data[1:], data[:99] + bytes([data[99] ^ 1]) + data[100:]):
        result = run_engine(model, utterances, {"c": corrupt_data})
        assert get_counters(result) == [(0, 0, True), (1, 0, False)]
        assert result.corrupt_state_count == 1


def test_model_without_topics_returns_nulls_and_closes_the_open_segment(model):
    states = run_engine(model, [make_utterance(TAXI_TEXT)]).states
    result = run_engine(LoadedModel(load_starter("switchboard")), [make_utterance("Uh-huh.")], states)
    [label] = result.labels
    assert [label[field] for field in ("topic", "topic_confidence", "segment", "segment_start")] == [None] * 4
    assert (label["turn"], label["context_reset"], len(result.segments)) == (1, True, 1)


def test_state_contains_no_text_and_has_bounded_size(model):
    utterances = [Utterance("e", "c", f"Zanzibar cab {index}", "Quentin", f"id-{index}") for index in range(3000)]
    early_state = run_engine(model, utterances[:50]).states["c"]
    final_state = run_engine(model, utterances).states["c"]
    assert len(final_state) < len(early_state) + 100 < 1600
    assert not any(word in final_state for word in (b"Zanzibar", b"Quentin", b"id-"))


def test_serving_and_training_compute_the_same_speaker_transitions(model, monkeypatch):
    speakers = [None, "Ann", " ANN", "Bob", None, "Bob", "Cy", "Ann"]
    served_transitions = []
    predict = model.acts.predict

    def record_transitions(turns, *args):
        served_transitions.extend(turns.transitions)
        return predict(turns, *args)

    monkeypatch.setattr(model.acts, "predict", record_transitions)
    utterances = [make_utterance("ok", speaker) for speaker in speakers]
    run_engine(model, utterances[4:], run_engine(model, utterances[:4]).states)
    # Literal values, because they index the embedding tables of stored bundles.
    assert served_transitions == compute_transitions(speakers) == [0, 1, 2, 5, 0, 3, 5, 4]


def test_out_of_domain_text_has_no_confident_topic():
    texts = [
        "My laptop screen flickers since the update",
        "Have you reinstalled the driver?",
        "Yes, it still flickers.",
    ]
    labels = Labeler("sgd").label({"conversation_id": "c", "text": text} for text in texts)
    assert len(labels) == len(texts)
    assert all(label["topic"] is None or label["topic_confidence"] < 0.5 for label in labels)
