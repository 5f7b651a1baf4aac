import pandas
import polars
import pytest

from stream_app import Labeler

COLUMNS = {
    "Conversation ID": [7.0, 7.0, 7.0, 8.0],
    "utterance_id": ["a", "a", None, None],
    "text": ["I need a cab", "I need a cab", None, "Any hotels?"],
    "topic": ["input value"] * 4,
}


def test_pandas_frame_keeps_its_index_rows_and_columns():
    frame = pandas.DataFrame(COLUMNS, index=[5, 5, 2, 9])
    labelled = Labeler("sgd", explain=True).label(frame)
    assert labelled.index.tolist() == [5, 5, 2, 9]
    assert labelled["turn"].tolist() == [0, pandas.NA, 1, 0]
    assert labelled["topic"].iloc[[0, 3]].tolist() == ["ridesharing", "hotels"]
    assert labelled.rename(columns={"topic": "predicted", "input_topic": "topic"})[list(COLUMNS)].equals(frame)
    assert list(frame) == list(COLUMNS)


def test_polars_frame_gets_the_same_labels_as_records():
    records = [
        {"conversation_id": 7, "text": "I need a cab"},
        {"conversation_id": 7, "text": ""},
        {"conversation_id": 8, "text": "Any hotels?"},
    ]
    expected_confidences = [label["act_confidence"] for label in Labeler().label(records)]
    labelled = Labeler().label(polars.DataFrame(COLUMNS))
    assert labelled["act_confidence"].drop_nulls().to_list() == expected_confidences
    assert labelled["turn"].to_list() == [0, None, 1, 0]


@pytest.mark.parametrize("library", [pandas, polars])
def test_row_with_several_messages_is_repeated_per_message(library):
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    labelled = Labeler(mapping="messages").label(library.DataFrame({"id": [1, 2], "messages": [messages, []]}))
    assert labelled["id"].to_list() == [1, 1, 2]
    assert labelled["speaker"].to_list()[:2] == ["customer", "agent"]


@pytest.mark.parametrize("library", [pandas, polars])
def test_empty_frame_returns_an_empty_frame(library):
    assert len(Labeler().label(library.DataFrame(COLUMNS).head(0))) == 0


@pytest.mark.parametrize("library", [pandas, polars])
def test_frame_without_a_text_column_is_rejected(library):
    with pytest.raises(ValueError, match="found id, message"):
        Labeler().label(library.DataFrame({"id": [1], "message": ["Hi"]}))


@pytest.mark.parametrize("library", [pandas, polars])
def test_newest_first_frame_without_ids_is_labelled_in_time_order(library):
    frame = library.DataFrame({"timestamp": [3, 2, 1], "text": ["Two.", "For how many?", "I need a cab"]})
    labeler = Labeler()
    assert [labeler.label(frame)["turn"].to_list() for _ in range(2)] == [[2, 1, 0]] * 2


def test_relabelled_frame_keeps_every_column():
    labelled = Labeler().label(Labeler().label(pandas.DataFrame(COLUMNS)))
    assert labelled["input_topic"].tolist() == COLUMNS["topic"]
    assert labelled["input_input_topic"].equals(labelled["topic"])


def test_frame_that_the_mapping_does_not_match_is_rejected():
    with pytest.raises(ValueError, match=r"matched none of 1 records, whose fields are: messages\[\].said"):
        Labeler(mapping="messages").label(pandas.DataFrame({"messages": [[{"said": "Hi"}]]}))
