import random

import pytest
import yaml

from models.errors import TurnstreamError
from tests.support.data import TOPIC_WORDS
from tests.support.embeddings import save_tiny_embeddings
from training.data.corpus import Corpus, Turn
from training.data.keywords import match_keywords
from training.data.segmentation import WordSegmenter
from training.data.static_embeddings import load_embeddings
from training.data.topic_list import Topic
from training.topics.suggestions.proposal import propose_topics
from training.topics.suggestions.review import ListReview


def generate_support_corpus(count):
    """Return chats in which names, handles and agents' initials correlate with the topic, and stages do not."""
    rng = random.Random(0)
    staff = dict(zip(TOPIC_WORDS, [("Marsha", "^mk"), ("Tobias", "^tr"), ("Imelda", "^iv")], strict=True))
    conversations = []
    for index in range(count):
        topic = rng.choice(sorted(TOPIC_WORDS))
        name, initials = staff[topic]
        first, second, third, fourth = rng.sample(TOPIC_WORDS[topic], 4)
        conversations.append(
            [
                Turn(f"@{topic}_desk Hi {name}, I need help with my {first} and with the {second} {index}", "customer"),
                Turn(f"Please verify your birthday for the {third} {initials}", "agent"),
                Turn(f"My birthday is in June. And the {fourth}?", "customer"),
            ]
        )
    return Corpus("chats", conversations)


CORPUS = generate_support_corpus(300)


@pytest.mark.parametrize("has_embeddings", [True, False])
def test_proposal_has_contact_reasons_only(tmp_path, has_embeddings):
    embeddings = load_embeddings(save_tiny_embeddings(tmp_path)) if has_embeddings else None
    proposed = yaml.safe_load(propose_topics(CORPUS, 6, embeddings, seed=0))
    assert sorted(map(sorted, proposed.values())) == sorted(map(sorted, TOPIC_WORDS.values()))


def test_proposal_from_a_tiny_corpus_is_an_error():
    with pytest.raises(TurnstreamError, match="no distinct topics in the 3 conversations"):
        propose_topics(generate_support_corpus(3), 6, None, seed=0)


def test_review_ranks_an_unlisted_subject_missing_keywords_and_a_stage_keyword():
    topics = [Topic("billing", ["invoice", "zebra", "birthday"]), Topic("delivery", TOPIC_WORDS["delivery"])]
    review = ListReview(match_keywords(topics, CORPUS), None)
    unlisted, addition, ambiguous = (fix.message for fix in review.rank_fixes(seed=0))
    assert "password" in unlisted
    assert "as a topic" in unlisted
    assert "] to billing" in addition
    assert ambiguous.startswith("Replace `birthday` in billing")
    assert any("zebra" in line and "dead" in line for line in review.format_lines(seed=0))


def test_review_of_a_tiny_corpus_reports_shared_keywords_and_unmatched_topics():
    topics = [Topic("a", ["bill"]), Topic("b", ["Bill"]), Topic("c", ["zebra"]), Topic("d", [])]
    lines = list(ListReview(match_keywords(topics, Corpus("one", [[Turn("two bills")]])), None).format_lines(seed=0))
    assert lines[1].split() == ["bill", "1"]
    assert "a and b list it" in lines[-2]
    assert "Give c, d keywords" in lines[-1]


def test_segmenter_finds_words_in_text_without_spaces():
    texts = [f"{before}{word}{after}" for word in ("退款", "快递单") for before in "我你他她" for after in "呢吗了啊"]
    assert WordSegmenter(texts).split_words("我退款吗, ok快递单") == ["我", "退款", "吗", ",", "ok", "快递单"]
