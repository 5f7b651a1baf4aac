"""The behaviour of the default bundle on the kinds of input that support conversations have."""

import gc
import weakref

import pytest

from models.bundles.starters import load_starter
from models.inference.validation import load_and_validate_model
from stream_app import Labeler
from tests.support.data import DEMO_CHATS_PATH, parse_jsonl

LABELER = Labeler("starter")
CASES = [
    ("I want to speak to your manager.", "escalation"),
    ("This is the third time my parcel has gone missing. It's a disgrace.", "complaint"),
    ("What time do you close on Sundays?", "question"),
    ("Please cancel my subscription.", "request"),
    ("Thank you so much!", "thanks"),
    ("No, that's all.", "decline"),
]


def label_first_turns(texts, speaker=None):
    records = [
        {"conversation_id": index, "speaker": speaker, "text": text, "end": True} for index, text in enumerate(texts)
    ]
    return LABELER.label(records)


def test_acts_and_their_groups_are_the_documented_ones():
    acts_by_group = {
        "question": ["question", "confirm"],
        "request": ["request", "escalation"],
        "statement": ["inform", "offer", "complaint"],
        "agreement": ["accept"],
        "disagreement": ["decline"],
        "backchannel": ["acknowledge"],
        "social": ["greeting", "thanks", "apology", "goodbye"],
        "other": ["hold", "other"],
    }
    expected = {act: group for group, acts in acts_by_group.items() for act in acts}
    assert LABELER.model.acts.info.label_groups == expected


@pytest.mark.parametrize("speaker", ["customer", "Dana Whitfield", None])
@pytest.mark.parametrize(
    "restyle",
    [
        str,
        lambda text: text.lower().translate(str.maketrans("", "", ".,?!")),
        "@acme_help {} 😕 https://t.co/x1Yz".format,
    ],
    ids=["clean", "speech", "tweet"],
)
def test_act_does_not_depend_on_the_speaker_or_the_style(speaker, restyle):
    labels = label_first_turns([restyle(text) for text, _ in CASES], speaker)
    assert [label["act"] for label in labels] == [act for _, act in CASES]


def test_nonsense_and_other_languages_get_other_or_a_low_confidence():
    texts = ["xkcq wvzp lmrt", "Ich habe zweimal bezahlt", "Pourquoi ma carte est-elle refusée ?", "请帮我查一下账单"]
    assert all(label["act"] == "other" or label["act_confidence"] < 0.5 for label in label_first_turns(texts))


def test_demo_shows_the_rare_acts_and_several_contact_reasons():
    labels = LABELER.label(parse_jsonl(DEMO_CHATS_PATH.read_bytes()))
    assert {"complaint", "escalation"} < {label["act"] for label in labels}
    assert {"delivery", "billing", "account_access"} < {label["topic"] for label in labels}


def test_second_request_of_a_conversation_gets_its_own_topic():
    texts = [
        "My parcel has not been delivered.",
        "The tracking page says the courier has it.",
        "I would like a refund.",
    ]
    labels = Labeler().label({"conversation_id": "c", "speaker": "customer", "text": text} for text in texts)
    assert [label["topic"] for label in labels] == ["delivery", "delivery", "refunds_and_returns"]


@pytest.mark.parametrize("name", ["starter", "sgd"])
def test_unloaded_model_is_freed_without_the_cycle_collector(name):
    model = load_and_validate_model(load_starter(name))
    references = [weakref.ref(part) for part in (model, model.acts, model.topics, *model.piece_tokenizers)]
    gc.disable()
    try:
        del model
        assert [reference() for reference in references] == [None] * len(references)
    finally:
        gc.enable()
