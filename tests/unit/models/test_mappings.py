"""Tests of mapping files, expressions and record decoding."""

import jmespath
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.errors import InvalidRecordError, TurnstreamError
from models.mapping.decoder import RecordDecoder
from models.mapping.expressions import compile_getter, parse_expression
from models.mapping.loader import list_shipped_mappings, load_mapper
from models.transcripts.reader import TranscriptReader
from stream_app import Labeler
from tests.support.commands import run_command
from tests.support.data import DEMO_CHATS_PATH, FEED_PATHS, FEED_TEXTS, parse_jsonl, write_jsonl
from training.data.corpus import read_corpus


@pytest.fixture
def write_mapping(tmp_path):
    def write_file(text):
        path = tmp_path / "mapping.yaml"
        path.write_text(text)
        return str(path)

    return write_file


def decode_record(mapping_path, record, headers=()):
    return RecordDecoder(load_mapper(mapping_path)).decode_utterances(record, "e", b"key", headers)


def test_every_shipped_mapping_has_a_sample():
    assert {path.name.partition(".")[0] for path in FEED_PATHS} == set(list_shipped_mappings())


@pytest.mark.parametrize("path", FEED_PATHS, ids=lambda path: path.name)
def test_shipped_mapping_yields_each_turn_once(path):
    mapper = load_mapper(path.name.partition(".")[0])
    utterances = [parsed.utterance for batch in TranscriptReader(str(path), mapper) for parsed in batch]
    labels = Labeler().label_utterances(utterances)
    labelled_texts = [(label, utterance.text) for label, utterance in zip(labels, utterances, strict=True) if label]
    assert [(label["turn"], text) for label, text in labelled_texts] == list(enumerate(FEED_TEXTS))
    assert len({label["event_id"] for label, _ in labelled_texts}) == 4
    speakers = [label["speaker"] for label, _ in labelled_texts]
    assert speakers[0] == speakers[2] != speakers[1]
    assert len({utterance.conversation_id for utterance in utterances}) == 1
    assert utterances[-1].end == (
        path.name not in ("messages.growing.jsonl", "slack.history.json", "transcribe.stream.jsonl")
    )
    corpus = read_corpus(str(path), (), mapper)
    assert [[turn.text for turn in turns] for turns in corpus.conversations] == [FEED_TEXTS]


VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 0.0, "", "x"]),
    lambda children: st.lists(children, max_size=2) | st.dictionaries(st.sampled_from("ab"), children),
    max_leaves=6,
)
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "a.b", "a.b.a", "a[0]", "b[-1].a", "a[].b", "a[1:]", "@", "'x'", "`0`", "a[?b].a"]),
    lambda children: st.builds(
        str.format,
        st.sampled_from(
            ["({}) || ({})", "({}) && ({})", "({}) == ({})", "({}) != 'x'", "!({})", "({}) | ({})", "type({})"]
        ),
        children,
        children,
    ),
    max_leaves=4,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(EXPRESSIONS, st.fixed_dictionaries({"a": VALUES, "b": VALUES}))
def test_compiled_expressions_agree_with_the_library(expression, record):
    getter = compile_getter(parse_expression(expression))
    assert repr(getter(record)) == repr(jmespath.search(expression, record))


@pytest.mark.parametrize(
    "where", ["final", "final == true", "final == `true`", "final == 'True'", '"!(final != true)"']
)
def test_condition_coerces_strings_and_integers_to_booleans(write_mapping, where):
    path = write_mapping(f"where: {where}")
    values = [True, "true", "Yes", 1, False, "false", "No", 0, "0", None]
    assert [len(decode_record(path, {"text": "hi", "final": value})) for value in values] == [1] * 4 + [0] * 6


def test_condition_on_the_text_keeps_the_reply_no(write_mapping):
    path = write_mapping("where: body\ntext: body")
    assert [len(decode_record(path, {"body": body})) for body in ("No", "")] == [1, 0]


def test_quoted_keyword_is_a_field_name():
    assert compile_getter(parse_expression('["null", null, {true: true}]'))({"null": 7}) == [7, None, {"true": True}]


def test_nested_loops_preserve_order_and_bind_every_variable(write_mapping):
    path = write_mapping(
        "each: {leg: call.legs, part: leg.parts}\nconversation_id: call.id\nspeaker: leg.who\ntext: part.said\n"
        "utterance_id: delivery\nend: done"
    )
    legs = [{"who": "a", "parts": [{"said": "1", "end": 0.4}, {"said": "2"}]}, {"who": "b", "parts": [{"said": "3"}]}]
    utterances = decode_record(path, {"call": {"id": 0, "legs": legs}, "delivery": "d", "done": True})
    assert [
        (
            utterance.event_id,
            utterance.conversation_id,
            utterance.utterance_id,
            utterance.speaker,
            utterance.text,
            utterance.end,
        )
        for utterance in utterances
    ] == [
        ("e:0", "0", "d:0", "a", "1", False),
        ("e:1", "0", "d:1", "a", "2", False),
        ("e:2", "0", "d:2", "b", "3", False),
        ("e:end", "0", None, None, None, True),
    ]


@pytest.mark.parametrize(
    ("expression", "body", "text"),
    [
        ("from_json(body).text", '{"text": "Hi"}', "Hi"),
        ("from_html(body)", "<p>A re<b>fund</b>&nbsp;&amp; more</p><p>now<br>3 < 4</p>", "A refund & more now 3 < 4"),
        ("from_html(body)", "<style>p {}</style><script>x()</script><!-- c -->你好", "你好"),
        ("from_html(from_json(body).html)", '{"html": "<i>Hi</i>"}', "Hi"),
        ("from_html(body)", "<div>" * 5000 + "deep", "deep"),
        ("from_html(body)", '<img src="a.png">', None),
        ("body", [{"text": "a"}, {"image": 1}, "b"], "a\nb"),
        ("body", ["A ", {"type": "bold", "text": "table"}, "?"], "A table?"),
        ("body.true", {"true": "Hi"}, "Hi"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_text_is_extracted_from_json_html_and_parts(write_mapping, expression, body, text):
    assert [utterance.text for utterance in decode_record(write_mapping(f"text: {expression}"), {"body": body})] == (
        [text] if text else []
    )


def test_list_of_input_records_needs_only_each(write_mapping):
    records = [{"conversation_id": "a", "text": "1", "end": True}, {"conversation_id": "b", "text": "2"}]
    utterances = decode_record(write_mapping("each: data"), {"data": records, "utterance_id": "page-1"})
    assert [(utterance.conversation_id, utterance.utterance_id, utterance.end) for utterance in utterances] == [
        ("a", None, True),
        ("b", None, False),
    ]


def test_history_drops_only_a_complete_previous_record():
    labeler = Labeler(mapping="messages")

    def count_labels(*texts):
        messages = [{"role": "user", "content": text} for text in texts]
        return len(labeler.label([{"conversation_id": "c", "messages": messages}]))

    assert [count_labels("ok"), count_labels("ok")] == [1, 1]
    assert [count_labels("yes", "a"), count_labels("yes", "b"), count_labels("yes", "b", "c")] == [2, 2, 1]
    texts = [str(index) for index in range(100)]
    assert [count_labels(*texts), count_labels(*texts), count_labels(*texts, "more")] == [100, 0, 1]


def test_passthrough_fields_and_headers_are_attached(write_mapping):
    path = write_mapping("keep: {tenant: account.id, queue: _origin.headers.queue}\nkeep_headers: TraceParent")
    headers = [("traceparent", b"00-ab"), ("queue", b"sales"), ("authorization", b"secret")]
    [utterance] = decode_record(path, {"text": "hi", "account": {"id": 7}}, headers=headers)
    assert (utterance.passthrough_fields, utterance.headers) == ({"tenant": 7, "queue": "sales"}, headers[:1])


@pytest.mark.parametrize(
    ("text", "record", "reason"),
    [
        ("text: from_json(a)", {"a": "secret"}, "not_json"),
        ("text: join('', a)", {"a": "secret"}, "wrong_type"),
        ("text: join('', a)", {"a": [{"secret": 1}]}, "wrong_type"),
        ("where: a > `1`", {"a": "secret"}, "wrong_type"),
        ("each: a", {"a": "secret"}, "wrong_type"),
        ("each: a", {"a": [{"text": "fine"}, {"text": {"secret": 1}}]}, "wrong_type"),
        ("timestamp: to_number(a)", {"text": "secret", "a": "9" * 20}, "wrong_type"),
        ("timestamp: to_number(a)", {"text": "secret", "a": "1e999"}, "wrong_type"),
        ("speaker: Author", {"text": "secret", "author": "Ada"}, "wrong_type"),
        ("keep: [a]", {"text": "hi", "a": "secret" * 1000}, "too_large"),
    ],
)
def test_rejection_message_omits_record_values(write_mapping, text, record, reason):
    with pytest.raises(InvalidRecordError) as error_info:
        decode_record(write_mapping(text), record)
    assert error_info.value.reason == reason
    assert "secret" not in str(error_info.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("txet: a", "line 1: .* did you mean text"),
        ("text: a\nText: b", "line 2: .* twice"),
        ("text: a..b", "line 1: not a JMESPath"),
        ("text: html(a)", "no function html"),
        ("text: join(a)", "takes 2 arguments"),
        ("where: !private", "quotes"),
        ("where: ! private", "quotes"),
        ("keep: [topic]", "under another name"),
        ("each: segments\ntext: text", "write `text: item.text`"),
        ("history: true", "needs `each`"),
        ("history: maybe", "line 1: `history` must be true or false"),
    ],
)
def test_invalid_mapping_is_rejected_with_the_cause(write_mapping, text, message):
    with pytest.raises(TurnstreamError, match=message):
        load_mapper(write_mapping(text))


def test_mapping_without_matches_reports_field_paths(tmp_path):
    path = write_jsonl(tmp_path / "feed.jsonl", [{"kind": "said", "parts": [{"body": "secret"}]}])
    result = run_command(
        "turnstream", "label", path, "--mapping", "rasa", "--output", tmp_path / "out.jsonl", check=False
    )
    assert result.returncode == 1
    assert result.stderr.endswith(b"matched none of 1 records, whose fields are: kind, parts[].body\n")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_mapping_applies_to_table_columns_and_gold_labels(write_mapping, tmp_path):
    path = write_mapping("conversation_id: Ticket No\ntext: Message Body\nact: 意图\nkeep: [queue]")
    table_path = tmp_path / "export.csv"
    table_path.write_text("Export\nTICKET NO;message_body;意图;Queue\n7;Hi;greet;vip\n7;;;vip\n")
    result = run_command("turnstream", "label", table_path, "--mapping", path)
    assert [(label["conversation_id"], label["queue"]) for label in parse_jsonl(result.stdout)] == [("7", "vip")]
    assert b"skipped 1" in result.stderr
    evaluation = run_command(
        "turnstream-train", "evaluate", "--model", "starter", "--data", table_path, "--mapping", path, "--json"
    )
    assert orjson.loads(evaluation.stdout)["acts"]["utterances"] == 1


def test_mapped_field_in_the_wrong_case_is_an_error(write_mapping):
    with pytest.raises(TurnstreamError, match="reads `Speaker`, but the records have `speaker`"):
        list(TranscriptReader(str(DEMO_CHATS_PATH), load_mapper(write_mapping("speaker: Speaker"))))


@pytest.mark.parametrize(
    ("mapping", "record"),
    [
        (None, {"conversation_id": "c", "text": "Hi"}),
        ("conversation_id: id\ntext: body", {"id": "c", "body": "Hi"}),
    ],
)
def test_file_and_stream_decoding_give_the_same_utterances(write_mapping, mapping, record):
    decoder = RecordDecoder(load_mapper(write_mapping(mapping)) if mapping else None)
    [parsed] = decoder.decode_records(record, "e")
    assert decoder.decode_utterances(record, "e") == [parsed.utterance]
    assert (parsed.utterance.conversation_id, parsed.fields["text"], parsed.source) == ("c", "Hi", record)


@pytest.mark.parametrize("decode", [RecordDecoder.decode_utterances, RecordDecoder.decode_records])
def test_decoder_passes_only_skipped_records_to_on_skip(write_mapping, decode):
    skipped_records = []
    decoder = RecordDecoder(load_mapper(write_mapping("text: body")), on_skip=skipped_records.append)
    records = [{"conversation_id": "c", "body": "Hi"}, {"conversation_id": "c", "typing": True}]
    assert [len(decode(decoder, record, "e")) for record in records] == [1, 0]
    assert skipped_records == records[1:]


def test_premapped_record_bypasses_the_mapping(write_mapping):
    decoder = RecordDecoder(load_mapper(write_mapping("text: body")))
    [utterance] = decoder.decode_premapped({"text": "Hi", "kept": {"tenant": 7}}, "e", b"c")
    assert (utterance.conversation_id, utterance.text, utterance.passthrough_fields) == ("c", "Hi", {"tenant": 7})
