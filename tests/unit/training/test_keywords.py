import msgspec
import pytest
from hypothesis import given, settings, strategies

from models.errors import TurnstreamError
from models.features.words import Lexicon, split_tokens, split_words
from training.data.corpus import Corpus, Turn
from training.data.keywords import match_keywords, subsample_corpus, validate_matches
from training.data.lexicon import build_lexicon
from training.data.topic_list import Topic, read_topics


def make_corpus(*texts):
    return Corpus("sample", [[Turn(text) for text in texts]])


def count_matches(keyword, text):
    return match_keywords([Topic("topic", [keyword])], make_corpus(text)).counts.sum()


@pytest.mark.parametrize(
    ("keyword", "text"),
    [
        ("refund", "Was it refunded?"),
        ("charged twice", "you keep charging twice"),
        ("shipping", "has it shipped"),
        ("policy", "both policies"),
        ("boxes", "one box"),
        ("cancel my order", "I cancelled my orders"),
        ("stolen", "someone stole it"),
        ("can't connect", "i cant connect"),
        ("sign-up", "the sign up page"),
        ("sign up", "two signups"),
        ("check-in", "late check-ins"),
        ("wifi", "no Wi‑Fi"),
        ("wi-fi", "no wifi"),
        ("@acme_help", "hello @Acme_Help!"),
        ("退款", "我要退款邮箱是me@example.com"),
        ("assurance", "C’est pour l’assurance."),
        ("annuler", "commande annulée"),
        ("bolletta", "il costo delle bollette"),
        ("devolución", "que pasa con las devoluciones"),
        ("Lieferung", "zwei Liefe\u00adrungen"),
        ("ακύρωση", "ΘΕΛΩ ΑΚΥΡΩΣΗ"),
        ("λογαριασμός", "του λογαριασμού"),
        ("iptal", "İPTAL"),
        ("ısıtma", "Isıtma bozuk"),
        ("sipariş", "Siparişlerimi göremiyorum"),
        ("доставка", "вопрос по доставке"),
        ("بطاقة", "فقدت بطاقتي"),
        ("حساب", "مشكلة بالحِساب"),
        ("إرجاع", "سياسة الارجاع"),
        ("کارت", "كارت من"),
        ("משלוח", "בעיה במשלוחים"),
        ("bàn", "đặt ban"),
    ],
)
def test_keyword_matches_its_surface_forms(keyword, text):
    assert count_matches(keyword, text) == 1


@pytest.mark.parametrize(
    ("keyword", "text"),
    [
        ("plan", "planes and planets"),
        ("car", "who cares about caring for a card"),
        ("fee", "the feed"),
        ("charge", "a charger"),
        ("rating", "a rat"),
        ("news", "a new one"),
        ("billing", "bile"),
        ("string", "a str"),
        ("policy", "the police"),
        ("help", "@help help@example.com https://example.com/help"),
        ("@acme", "@other"),
        ("bàn", "bạn bán được"),
        ("か", "が"),
        ("कम", "काम"),
    ],
)
def test_keyword_does_not_match_other_words(keyword, text):
    assert count_matches(keyword, text) == 0


def test_forms_count_once_within_a_topic_and_stay_distinct_between_topics():
    topics = [Topic("a", ["book", "books"]), Topic("b", ["booking", "booked flight"])]
    counts = match_keywords(topics, make_corpus("books", "a booking", "two bookings")).counts
    assert counts.tolist() == [[1, 0], [0, 1], [0, 1]]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(strategies.lists(strategies.text("abeéİs1'-@. 酒ה", min_size=1, max_size=8).filter(split_tokens), max_size=4))
def test_every_keyword_matches_itself_and_survives_serialization(listed_keywords):
    lexicon = build_lexicon([Topic("topic", listed_keywords)])
    lexicon = msgspec.json.decode(msgspec.json.encode(lexicon), type=Lexicon)
    for keyword in listed_keywords:
        assert None not in lexicon.split_lemmas(keyword)
        assert lexicon.split_words(keyword) == [
            word for piece in keyword.split() for word in lexicon.split_words(piece)
        ]


def test_words_keep_accents_and_clitics_and_hide_identifiers():
    assert split_words("It's l'Hôtel-Dieu, a.b@c.fr") == ["it", "'s", "l", "hôtel", "dieu", ",", "@"]


def test_long_form_has_optional_keys(tmp_path):
    path = tmp_path / "topics.yaml"
    path.write_text(
        "short: [a]\nlate_fee:\n  keywords: fine, penalty\n  description: Fees, and why\n"
        "  examples: ['why, though?']\nLostCard:\n  examples: it is gone, help\n"
    )
    assert [topic.texts for topic in read_topics(str(path))] == [
        ["short", "a"],
        ["late fee", "fine", "penalty", "Fees, and why", "why, though?"],
        ["Lost Card", "it is gone, help"],
    ]


def test_keywords_match_whole_tokens_in_any_case_and_script():
    topics = [Topic("card", ["Credit Card", "car"]), Topic("hotel", ["酒店"])]
    corpus = make_corpus("my CREDIT  card's gone", "a carpet on credit", "这家酒店的酒店", "酒和店", "Car!")
    assert match_keywords(topics, corpus).counts.tolist() == [[1, 0], [0, 0], [0, 2], [0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a: [x]\nb: [y\nc: [z]\n", "line 2: not valid YAML"),
        ("a: [x]\n\na: [y]\n", "line 3: `a` appears twice"),
        ("a: [x]\nb:\n", "line 2: `b` has no keywords"),
        ("a: [[x]]\n", "line 1: `a` must have a flat list of keywords"),
        ("a:\n  keywords: [x]\n  exmaples: [y]\n", "line 3: `a` has the unknown key `exmaples`; expected examples$"),
        ("a:\n  examples:\n  - error: no card\n", "line 3: `a` must have a flat list of examples; quote"),
        ("a:\n  description: [x, y]\n", "line 2: the description of `a` must be one string"),
        ("a:\n  keywords: [x]\n  keywords: [y]\n", "line 3: `keywords` appears twice"),
        ("- a\n- b\n", "line 1: expected lines such as"),
        ("a: [x]\nNone: [y]\n", "line 2: .* no topic"),
        ("a: [invoice]\nb: [zebra]\n", "line 2: no keyword of `b` occurs"),
        ("a: " + "word " * 17, "line 1: a keyword of `a` has 17 tokens, over the limit of 16"),
        pytest.param("a: " + "[" * 5000, "nested too deeply", marks=pytest.mark.slow),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_topic_list_error_names_line_and_cause(tmp_path, text, message):
    path = tmp_path / "topics.yaml"
    path.write_text(text)
    with pytest.raises(TurnstreamError, match=message):
        validate_matches(match_keywords(read_topics(str(path)), make_corpus("my invoice")))


def test_topic_list_accepts_bom_yaml_literals_and_comma_separated_strings(tmp_path):
    path = tmp_path / "topics.yaml"
    path.write_text("no: [yes, 007, Yes]\nb: one, two words\nc: [酒店，住宿]\n", "utf-8-sig")
    parsed = {topic.name: [keyword.lower() for keyword in topic.keywords] for topic in read_topics(str(path))}
    assert parsed == {"no": ["yes", "007"], "b": ["one", "two words"], "c": ["酒店", "住宿"]}


def test_subsampling_keeps_rare_topics():
    corpus = Corpus("large", [[Turn("invoice")]] * 50_000 + [[Turn("zebra")]])
    matches = match_keywords([Topic("billing", ["invoice"]), Topic("zoo", ["zebra"])], corpus)
    assert subsample_corpus(matches, seed=0, max_turns=2000).counts.sum(0).tolist() == [1999, 1]
