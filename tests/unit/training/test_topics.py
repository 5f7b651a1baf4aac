from itertools import permutations, product

import msgspec
import numpy as np
import orjson
import pytest

from models.bundles.starters import load_starter
from models.errors import TurnstreamError
from models.features.word_tokenizer import FIRST_LISTED_ID
from models.features.words import split_words
from models.inference.model import LoadedModel
from tests.support.bundles import TOPICS
from tests.support.data import TOPIC_WORDS, build_corpus, generate_labelled_conversations
from tests.support.embeddings import SYNONYMS, save_tiny_embeddings
from tests.support.secrets import SECRETS, plant_secrets
from training.data.corpus import Corpus, Turn
from training.data.keywords import apply_keyword_rule, match_keywords, subsample_corpus
from training.data.static_embeddings import load_embeddings
from training.data.topic_list import MAX_TOPICS, Topic
from training.evaluation.scoring import label_corpus, score_model
from training.topics.corrections import merge_corrections
from training.topics.default.features import TokenizedTexts
from training.topics.default.hmm import StickyHMM
from training.topics.default.prediction import predict_topics
from training.topics.default.speakers import infer_roles
from training.topics.default.train import build_list_model, train_topic_model

OUT_OF_DOMAIN_TEXTS = [
    "My grandmother grew tomatoes behind her cottage every summer.",
    "Ours never ripened, because slugs devoured nearly everything.",
    "She scattered crushed eggshells around each seedling.",
    "Perhaps coffee grounds would discourage them as well.",
    "Hedgehogs helped too, although foxes frightened them away.",
]
CHAT_CORPUS = build_corpus(generate_labelled_conversations(150))
HELD_OUT_CORPUS = build_corpus(generate_labelled_conversations(40, seed=1))


@pytest.fixture(scope="module")
def embeddings(tmp_path_factory):
    return load_embeddings(save_tiny_embeddings(tmp_path_factory.mktemp("embeddings")))


def make_corpus(*texts):
    return Corpus("sample", [[Turn(text) for text in texts]])


def serve_texts(model, *texts):
    return [event["topic"] for event in label_corpus(model, make_corpus(*texts))]


def predict_names(trained, corpus):
    return [trained.info.labels[label_id] for label_id in predict_topics(trained, corpus).label_ids]


def compute_accuracy(topic_indices, corpus):
    return np.mean(topic_indices == [list(TOPIC_WORDS).index(turn.topic) for turn in corpus.turns])


def map_turns(corpus, get_changes):
    """Return `corpus` with the fields of each turn replaced by `get_changes(conversation_index, turn)`."""
    conversations = [
        [msgspec.structs.replace(turn, **get_changes(index, turn)) for turn in turns]
        for index, turns in enumerate(corpus.conversations)
    ]
    return Corpus(corpus.name, conversations)


def test_forward_backward_equals_enumeration_of_all_paths():
    rng = np.random.default_rng(0)
    likelihoods = rng.random((5, 2), np.float32)
    switch_probabilities = rng.random(5, np.float32)
    posteriors = StickyHMM(np.array([0, 1, 5])).compute_posteriors(np.log(likelihoods), switch_probabilities)

    paths = np.array(list(product(range(2), repeat=4)))  # of the second conversation
    is_change = paths[:, 1:] != paths[:, :-1]
    switch = switch_probabilities[2:]
    weights = (np.where(is_change, 0, 1 - switch) + switch / 2).prod(1) * likelihoods[np.arange(1, 5), paths].prod(1)
    assert posteriors.smoothed[1:, 1] == pytest.approx(np.average(paths, 0, weights), abs=1e-5)
    assert posteriors.changes[2:] == pytest.approx(np.average(is_change, 0, weights), abs=1e-5)


def test_network_finds_the_same_keywords_as_the_keyword_rule():
    topics = [Topic("card", ["credit card", "PIN", "sign-up", "top 10"]), Topic("hotel", ["酒店", "réserver", "wifi"])]
    texts = [
        "",
        "my credit cards",
        "credit",
        "酒店",
        "酒和店",
        "pins, 酒店",
        "signup",
        "reserver",
        "Wi-Fi",
        "top 10",
        "top 9",
    ]
    trained = build_list_model(topics, None)
    hits = TokenizedTexts(texts, trained.build_tokenizer()).map_dense(
        lambda ids: trained.network.seed_encoder(ids).hits
    )
    assert (hits > 0).tolist() == (match_keywords(topics, make_corpus(*texts)).counts > 0).tolist()


def test_default_method_outperforms_keyword_rule(trained_bundles):
    model = LoadedModel(trained_bundles("topics-default"))
    rule_accuracy = compute_accuracy(apply_keyword_rule(match_keywords(TOPICS, HELD_OUT_CORPUS)), HELD_OUT_CORPUS)
    assert score_model(model, HELD_OUT_CORPUS)["topics"].accuracy > 0.97 > rule_accuracy


@pytest.mark.parametrize("kind", ["topics-default", "topics-list"])
def test_label_is_null_until_a_request_in_keywords_or_synonyms(trained_bundles, kind):
    model = LoadedModel(trained_bundles(kind))
    openers = ["Good morning!", "", "asdf qwer zxcv 1234", "Okay.", *OUT_OF_DOMAIN_TEXTS]
    for topic in TOPICS:
        for word in (topic.keywords[0], SYNONYMS[topic.name]):
            assert serve_texts(model, "Hello", f"Where is the {word}?", "Okay.") == [None, topic.name, topic.name]
        request = f"{OUT_OF_DOMAIN_TEXTS[0]} {topic.keywords[0]}s {SYNONYMS['billing']} {SYNONYMS['login']}"
        later_request = ["Where is the invoice?", "The refund is fine.", f"What about my {topic.keywords[0]}?"]
        assert serve_texts(model, *later_request) == ["billing", "billing", topic.name]
        assert serve_texts(model, *openers, request) == [None] * len(openers) + [topic.name]


@pytest.mark.parametrize(
    ("model_name", "keyword_text", "topic"),
    [("sgd", "I need a cab to the airport.", "ridesharing"), ("topics-default", "Where is my parcel?", "delivery")],
)
def test_out_of_domain_turns_get_no_topic_until_a_keyword_occurs(trained_bundles, model_name, keyword_text, topic):
    model = LoadedModel(load_starter(model_name) if model_name == "sgd" else trained_bundles(model_name))
    assert serve_texts(model, *OUT_OF_DOMAIN_TEXTS) == [None] * 5
    predictions = serve_texts(model, keyword_text, *OUT_OF_DOMAIN_TEXTS, "Okay.", keyword_text)
    assert predictions[:1] + predictions[4:] == [topic, None, None, None, topic]
    address = "Zbigniew Przybylski, Llanfairfechan, Gwynedd, LL33 0AA, quickly"
    assert serve_texts(model, keyword_text, address, "Okay.") == [topic] * 3


def test_only_a_bundle_with_a_topic_filter_has_format_2(trained_bundles):
    assert orjson.loads(trained_bundles("topics-default").manifest)["format"] == 2
    assert orjson.loads(load_starter("sgd").manifest)["format"] == 1


@pytest.mark.parametrize("has_embeddings", [True, False])
def test_descriptions_and_examples_define_a_topic_without_keywords(embeddings, has_embeddings):
    topics = [Topic("a", [], description="invoice or refund"), Topic("b", [], examples=["parcel?", "the courier"])]
    trained = build_list_model(topics, embeddings if has_embeddings else None)
    corpus = Corpus("sample", [[Turn(text)] for text in ("My refund", "Where is the parcel?", "Hello")])
    assert predict_names(trained, corpus) == ["a", "b", None]


@pytest.mark.parametrize(
    "get_speaker",
    [lambda index, turn: turn.speaker, lambda index, turn: None, lambda index, turn: f"{turn.speaker[::-1]} {index}"],
    ids=["roles", "no speakers", "personal names"],
)
def test_training_without_embeddings_learns_words_that_no_keyword_has(get_speaker):
    train, held_out = (
        map_turns(corpus, lambda index, turn: {"speaker": get_speaker(index, turn)})
        for corpus in (CHAT_CORPUS, HELD_OUT_CORPUS)
    )
    trained = train_topic_model(train, TOPICS, None, seed=0)
    assert compute_accuracy(predict_topics(trained, held_out).label_ids, held_out) > 0.9
    assert predict_names(trained, make_corpus("Where is the depot?")) == ["delivery"]


@pytest.mark.parametrize("names", [("Berater", "Kunde"), ("Ann {}", "Bob {}"), ("Acme", "Bob {}")])
def test_responder_is_the_party_that_does_not_name_the_topic(names):
    responder, requester = names
    conversations = [
        [Turn(f"Hello {index}", responder.format(index)), Turn("My invoice", requester.format(index))]
        for index in range(30)
    ]
    corpus = Corpus("sample", conversations)
    roles = infer_roles(match_keywords(TOPICS, corpus))
    assert roles.mark_responders(corpus).tolist() == [True, False] * 30
    assert not any("bob" in name for name in roles.names)


def test_topic_that_the_transcripts_lack_is_recognized_by_its_keyword(embeddings):
    trained = train_topic_model(CHAT_CORPUS, [*TOPICS, Topic("outage", ["power cut"])], embeddings, seed=0)
    texts = ["Where is the invoice?", "The refund is fine.", "What about the power cuts?"]
    assert predict_names(trained, make_corpus(*texts)) == ["billing", "billing", "outage"]
    assert "outage" not in predict_names(trained, HELD_OUT_CORPUS)


def generate_segment(topic, index):
    words = TOPIC_WORDS[topic]
    request = Turn(f"Hello, I need help with the {words[index % 2]} {index}", "customer")
    return [request, *(Turn(f"The {word} is fine.", "customer") for word in words[index % 3 :][:3])]


def train_with_unlisted_subject(embeddings, unlisted_count):
    conversations = [generate_segment("billing", index) + generate_segment("delivery", index) for index in range(150)]
    conversations += [generate_segment("login", index) for index in range(unlisted_count)]
    return train_topic_model(Corpus("sample", conversations), TOPICS[:2], embeddings, seed=0)


def test_frequent_unlisted_subject_is_null_before_and_after_a_listed_one(embeddings):
    trained = train_with_unlisted_subject(embeddings, 60)
    for topics in permutations(TOPIC_WORDS):
        query = Corpus("sample", [[turn for topic in topics for turn in generate_segment(topic, 0)]])
        assert predict_names(trained, query) == [
            None if topic == "login" else topic for topic in topics for _ in range(4)
        ]


def test_rare_unlisted_subject_gets_no_state(embeddings):
    assert train_with_unlisted_subject(embeddings, 12).network.config.unlisted_count == 0


@pytest.mark.parametrize("has_embeddings", [True, False])
def test_short_conversations_on_various_unlisted_subjects_are_null(embeddings, has_embeddings):
    rng = np.random.default_rng(0)
    other_words = split_words(" ".join(OUT_OF_DOMAIN_TEXTS))

    def generate_tickets(count):
        tickets = []
        for words in [TOPIC_WORDS["billing"], TOPIC_WORDS["delivery"], other_words] * count:
            tickets.append([Turn(f"What about my {' and the '.join(rng.choice(words, 3, replace=False))}?")])
        return Corpus("sample", tickets)

    trained = train_topic_model(generate_tickets(100), TOPICS[:2], embeddings if has_embeddings else None, seed=0)
    assert trained.network.config.unlisted_count > 0
    names = predict_names(trained, generate_tickets(40))
    for index, expected in enumerate(["billing", "delivery", None]):
        assert names[index::3].count(expected) >= 36


@pytest.mark.parametrize("kind", ["topics-default", "topics-list"])
def test_unambiguous_keyword_outweighs_all_other_evidence(trained_bundles, kind):
    model = LoadedModel(trained_bundles(kind))
    assert not model.topics.info.ambiguous_keywords
    for topic, other_topic in permutations(TOPICS, 2):
        other_text = " ".join(TOPIC_WORDS[other_topic.name][2:] * 20)
        # A model from the list alone needs a request word for any keyword after the first.
        earlier_request = other_topic.keywords[0] if kind == "topics-default" else SYNONYMS[other_topic.name]
        history = [earlier_request, other_text, other_text, *OUT_OF_DOMAIN_TEXTS]
        for keyword in topic.keywords:
            assert serve_texts(model, *history, f"{other_text} {keyword}")[-1] == topic.name
            assert serve_texts(model, other_text, f"{other_text} {keyword} {other_topic.keywords[0]}")[-1] == (
                other_topic.name
            )
            agent_turns = [Turn(other_text, "customer"), Turn(f"{other_text} {keyword}", "agent")]
            assert label_corpus(model, Corpus("sample", [agent_turns]))[-1]["topic"] == other_topic.name


@pytest.mark.parametrize("request_text", ["I would also like my", "Je voudrais aussi"])
def test_later_request_with_a_keyword_gets_its_topic_from_the_list_alone(request_text, embeddings):
    trained = build_list_model(TOPICS, embeddings)
    history = [Turn("My invoice, refund and payment.", "customer")] * 3
    texts = [
        f"{start} {TOPICS[1].keywords[0]}, with the receipt and the overdraft" for start in (request_text, "It is my")
    ]
    labels = [predict_names(trained, Corpus("sample", [[*history, Turn(text, "customer")]]))[-1] for text in texts]
    assert labels == [TOPICS[1].name, "billing"]


def test_keyword_of_a_stage_that_all_calls_share_is_ambiguous(embeddings):
    def generate_call(topic, index):
        request, *details = generate_segment(topic, index)
        return [request, *details, Turn("My username is here.", "customer"), *details]

    calls = [generate_call(topic, index) for topic in TOPIC_WORDS for index in range(40)]
    trained = train_topic_model(Corpus("sample", calls), TOPICS, embeddings, seed=0)
    assert trained.info.ambiguous_keywords == {"login": ["username"]}
    query = Corpus("sample", [[*generate_call("billing", 0), Turn("My password is here.", "customer")]])
    assert predict_names(trained, query) == ["billing"] * 8 + ["login"]


@pytest.mark.parametrize("corrected_name", ["login", "None"])
def test_corrections_generalize_to_other_conversations(embeddings, corrected_name):
    def generate_conversations(word, count, topic=None):
        return [
            [Turn(f"What about my {word} {index}?", topic=topic), Turn("Okay.", topic=topic)] for index in range(count)
        ]

    corpus = Corpus("sample", [*generate_conversations("receipt voucher", 30), *CHAT_CORPUS.conversations])
    corrected = Corpus("corrected.csv", generate_conversations("receipt voucher", 8, corrected_name))
    query = make_corpus("Where is the receipt voucher?")
    assert predict_names(train_topic_model(corpus, TOPICS, embeddings, 0), query) == ["billing"]
    expected = None if corrected_name == "None" else corrected_name
    assert predict_names(train_topic_model(corpus, TOPICS, embeddings, 0, corrected), query) == [expected]


def test_corrections_with_an_unknown_topic_are_rejected():
    with pytest.raises(TurnstreamError, match="lacks: biling"):
        merge_corrections(CHAT_CORPUS, Corpus("corrected.csv", [[Turn("hi", topic="biling")]]), TOPICS)


def test_model_holds_no_private_or_rare_word_or_pair(embeddings):
    records = plant_secrets(generate_labelled_conversations(40))
    # Each word is common, but only an address or a single conversation has them in this order.
    for index, record in enumerate(records):
        record["text"] += " road, street, elm, oak. 12 Elm Street" + (" oak road" if index == 0 else "")
    trained = train_topic_model(build_corpus(records), TOPICS, embeddings, seed=0)
    words = [""] * FIRST_LISTED_ID + trained.info.words
    index = trained.network.term_index
    pairs = [divmod(key, index.term_word_count) for key in index.pair_keys.tolist()]
    pairs = {f"{words[first]} {words[second]}" for first, second in pairs}
    assert "where is" in pairs
    assert pairs.isdisjoint({"elm street", "oak road"})
    assert [secret for secret in SECRETS if secret in " ".join(words)] == []


@pytest.mark.parametrize("texts", [[""], ["invoice"], ["hello", "there"] * 20], ids=["empty", "one word", "no keyword"])
def test_degenerate_transcripts_give_a_model_that_follows_the_keywords(texts):
    trained = train_topic_model(make_corpus(*texts), TOPICS, None, seed=0)
    assert predict_names(trained, make_corpus("hello", "my parcel", "okay")) == [None, "delivery", "delivery"]
    assert all(weight.isfinite().all() for weight in trained.network.state_dict().values())


@pytest.mark.slow
def test_largest_list_trains():
    words = ["".join(letters) for letters in product("bdfgkm", "aiou", "lnprtv", "aou")][:MAX_TOPICS]
    topics = [Topic(word, [word, f"my {word} broke"]) for word in words]
    corpus = Corpus("sample", [[Turn(f"About {word} {index}"), Turn("Okay")] for index in range(6) for word in words])
    trained = train_topic_model(corpus, topics, None, seed=0)
    assert predict_names(trained, corpus) == [word for word in words for _ in range(2)] * 6


def test_subsampling_keeps_rare_topics():
    corpus = Corpus("large", [[Turn("invoice")]] * 50_000 + [[Turn("zebra")]])
    matches = match_keywords([TOPICS[0], Topic("zoo", ["zebra"])], corpus)
    assert subsample_corpus(matches, seed=0, max_turns=2000).counts.sum(0).tolist() == [1999, 1]
