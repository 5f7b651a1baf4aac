import numpy
import pandas
import pytest

from models.io import state_store
from stream_app import InvalidRecordError, Labeler
from tests.support.data import generate_conversations, index_by_turn


def test_states_over_the_memory_limit_spill_to_disk_and_reload(monkeypatch):
    records = generate_conversations(200, end=False)
    expected = index_by_turn(Labeler().label(records))
    monkeypatch.setattr(state_store, "MAX_IN_MEMORY_STATES", 8)
    labeler = Labeler()
    labels = []
    for start in range(0, len(records), 4):
        labels += labeler.label(records[start : start + 4])
        assert labeler.state_store.in_memory_count <= 8
    assert index_by_turn(labels) == expected
    labeler.forget(records[0]["conversation_id"])
    assert labeler.label(records[0])["turn"] == 0


def test_export_includes_spilled_states_and_prefers_the_latest(monkeypatch):
    monkeypatch.setattr(state_store, "MAX_IN_MEMORY_STATES", 2)
    store = state_store.LocalStateStore()
    store.save_states({"a": b"old"})
    for conversation_id in "bcd":
        store.save_states({conversation_id: b"state"})
    store.save_states({"a": b"new"})
    assert store.in_memory_count == 2
    assert dict(store.iter_states()) == {"a": b"new", "b": b"state", "c": b"state", "d": b"state"}


@pytest.mark.parametrize("text", ["Hello", b"Hello", ""])
def test_string_is_not_treated_as_an_iterable_of_records(text):
    with pytest.raises(InvalidRecordError, match="pass a record"):
        Labeler().label(text)


def test_single_record_is_rejected_when_the_mapping_uses_each():
    with pytest.raises(TypeError, match="pass a list of records"):
        Labeler(mapping="messages").label({"id": 1, "messages": []})


def test_numpy_and_pandas_values_are_converted():
    frame = pandas.DataFrame({"conversation_id": [7, 7], "text": ["Hi", None], "end": [1.5, 2.5]})
    frame["timestamp"] = [pandas.Timestamp("2027-01-04"), pandas.NaT]
    expected = [("7", 0, "2027-01-04T00:00:00"), ("7", 1, None)]
    for records in (frame.to_dict("records"), frame.itertuples(), [frame.iloc[0], frame.iloc[1]]):
        labels = Labeler().label(records)
        assert [(label["conversation_id"], label["turn"], label["timestamp"]) for label in labels] == expected
    assert Labeler().label(frame.iloc[0])["turn"] == 0
    record = {"conversation_id": numpy.int64(7), "text": numpy.str_("Hi"), "speaker": pandas.NA, "end": numpy.True_}
    assert Labeler().label(record)["conversation_id"] == "7"


def test_lone_surrogate_is_rejected_before_any_state_changes():
    labeler = Labeler()
    record = {"conversation_id": 7, "text": "Hi"}
    with pytest.raises(InvalidRecordError, match=r"record 1: .*surrogate"):
        labeler.label([record, record | {"speaker": "\ud800"}])
    assert labeler.label(record)["turn"] == 0


def test_state_store_spills_the_least_recently_saved_states(monkeypatch):
    monkeypatch.setattr(state_store, "MAX_IN_MEMORY_STATES", 4)
    store = state_store.LocalStateStore()
    for conversation_id in "abcdae":
        store.save_states({conversation_id: b"state"})
    assert set(store.load_states([])) == {"d", "a", "e"}
