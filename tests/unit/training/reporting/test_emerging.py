import random

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import hypergeom

from tests.support.data import TOPIC_WORDS
from tests.support.embeddings import save_tiny_embeddings
from training.data.corpus import Corpus, Turn
from training.data.static_embeddings import load_embeddings
from training.data.topic_list import read_topics
from training.reporting.emerging import Subject, SubjectDetector, choose_topic_name, format_topic_entry
from training.reporting.scan import GroupScanner

IS_CURRENT = np.arange(400) >= 300


def detect_subjects(texts, embeddings=None):
    corpus = Corpus(
        "sample", [[Turn(text, "customer", conversation_id=str(index))] for index, text in enumerate(texts)]
    )
    return SubjectDetector(corpus, IS_CURRENT.sum(), embeddings).find_subjects(IS_CURRENT)


def generate_requests(topics, count, rng):
    return ["Where is the {} and my {}?".format(*rng.sample(TOPIC_WORDS[rng.choice(topics)], 2)) for _ in range(count)]


def build_scanner(*groups):
    matrix = sparse.csr_array(np.float32([np.isin(np.arange(len(IS_CURRENT)), group) for group in groups]))
    return GroupScanner(matrix, IS_CURRENT.sum(), np.random.default_rng(0))


@pytest.mark.parametrize("has_embeddings", [True, False])
def test_new_subject_is_the_top_finding(tmp_path, has_embeddings):
    rng = random.Random(0)
    texts = generate_requests(["billing", "delivery"], 380, rng) + generate_requests(["login"], 20, rng)
    subject, *_ = detect_subjects(texts, load_embeddings(save_tiny_embeddings(tmp_path)) if has_embeddings else None)
    assert len(set(subject.members) ^ set(range(380, 400))) <= 4
    assert subject.terms and subject.keywords
    assert all(set(term.split()) & set(TOPIC_WORDS["login"]) for term in subject.terms + subject.keywords)


def test_word_that_rises_across_subjects_is_found():
    texts = generate_requests(list(TOPIC_WORDS), 400, random.Random(0))
    for index in [*range(0, 300, 50), *range(300, 400, 4)]:
        texts[index] += " Is it the strike?"
    assert detect_subjects(texts)[0].terms[0] == "strike"


@pytest.mark.parametrize(
    "texts",
    [generate_requests(list(TOPIC_WORDS), 400, random.Random(1)), ["Where is my parcel?"] * 400, [""] * 400],
    ids=["stationary", "identical", "empty"],
)
def test_no_finding_without_a_change(texts):
    assert detect_subjects(texts) == []


def test_score_is_fishers_exact_test():
    [finding] = build_scanner(range(295, 315)).find_rising_groups(IS_CURRENT)
    assert finding.score == pytest.approx(-np.log(hypergeom.sf(14, 400, 100, 20)))


def test_overlapping_groups_merge_and_falling_groups_are_ignored():
    scanner = build_scanner(range(300, 320), range(310, 330), range(380, 395), range(100))
    findings = scanner.find_rising_groups(IS_CURRENT)
    assert [sorted(finding.members) for finding in findings] == [list(range(300, 330)), list(range(380, 395))]


def test_false_finding_rate_does_not_grow_with_the_group_count():
    rng = np.random.default_rng(0)
    scanner = build_scanner(*(rng.choice(400, rng.integers(8, 60), replace=False) for _ in range(1000)))
    assert sum(1 for _ in range(500) if scanner.find_rising_groups(rng.permutation(IS_CURRENT))) < 25


@pytest.mark.parametrize(("term", "expected_name"), [("billing", "billing_2"), ("none", "none_2"), ("no", "no")])
def test_snippet_extends_a_topic_list(tmp_path, term, expected_name):
    subject = Subject(members=[], p_value=0.001, terms=[term], keywords=["on strike", "grève"])
    path = tmp_path / "topics.yaml"
    path.write_text(
        "Billing: [invoice]\n" + format_topic_entry(choose_topic_name(subject, ["Billing"]), subject.keywords)
    )
    _, topic = read_topics(str(path))
    assert (topic.name, topic.keywords) == (expected_name, subject.keywords)
