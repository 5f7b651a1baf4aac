"""Topic statistics, findings and the review sample, on predictions that each test supplies."""

import numpy as np
import pytest

from models.bundles.starters import load_starter
from models.inference.model import LoadedModel
from tests.support.bundles import TOPICS
from tests.support.data import write_jsonl
from training.data.corpus import Corpus, Turn, read_corpus
from training.data.keywords import match_keywords
from training.data.openings import find_request_turns
from training.evaluation.diagnostics import format_training_summary
from training.evaluation.html_report import render_html_report
from training.evaluation.metrics import count_topic_changes
from training.evaluation.review_sample import select_conversations
from training.evaluation.summary import ModelEvaluation, build_report
from training.evaluation.text_report import format_text_report, format_topic_statistics
from training.evaluation.topic_statistics import compute_topic_statistics
from training.evaluation.workflow import EvaluationResult, find_regressions

MODEL = LoadedModel(load_starter("sgd"))
TAXI_TURNS = [
    Turn("Hotel desk.", "Agent"),
    Turn("Two taxis, please.", "customer", topic="ridesharing"),
    Turn("Where to?", "Agent", topic="ridesharing"),
]


def make_evaluation(conversations, topics, confidences=None):
    """Return an evaluation of MODEL in which `topics` and `confidences` replace its predictions."""
    evaluation = ModelEvaluation(MODEL, Corpus("sample", conversations))
    for event, topic, confidence in zip(
        evaluation.label_events, topics, confidences or [0.95] * len(topics), strict=True
    ):
        event.update(topic=topic, topic_confidence=confidence)
    return evaluation


@pytest.mark.parametrize(
    ("labels", "expected"), [([None, None], 0), ([None, "a", "a"], 0), (["a", "b", "a"], 2), (["a", None, "a"], 2)]
)
def test_topic_changes_are_counted_after_the_first_topic(labels, expected):
    assert count_topic_changes(labels) == expected


def test_report_leads_with_problems_and_a_better_rule_is_a_regression():
    evaluation = make_evaluation([TAXI_TURNS] * 30, [None, "banks", "weather"] * 30)
    report = build_report(evaluation, evaluation)
    statistics = report.tasks["topics"].topic_statistics
    assert (statistics.changes_per_conversation, statistics.gold_changes_per_conversation) == (1, 0)
    assert [finding.problem for finding in report.findings] == [
        "On topics, the keyword rule is 100.0 points more accurate.",
        "100% of the requests with one topic's keywords get another label, "
        "most often banks for a keyword of ridesharing.",
        "The topic changes 1.0 more times per conversation than the gold topic does.",
        "Recall is below 40% for ridesharing.",
        "Only 0% of the topics at confidence 0.9 or more are right.",
    ]
    assert format_text_report(report).splitlines()[2] == f"problem: {report.findings[0].problem}"
    html = render_html_report(report, evaluation, evaluation)
    assert html.index(report.findings[0].problem) < html.index("Timelines")
    [message] = find_regressions(EvaluationResult(report, evaluation, evaluation), max_change=1)
    assert message.startswith("topics are 100.0 points worse than the keyword rule")


def test_correct_predictions_have_no_findings():
    report = build_report(
        make_evaluation([TAXI_TURNS] * 30, [None, "ridesharing", "ridesharing"] * 30, [1, 0.9, 0.89] * 30)
    )
    topics = report.tasks["topics"]
    assert report.findings == []
    assert (topics.scores.confident_share, topics.scores.confident_accuracy) == (0.5, 1)
    assert topics.topic_statistics.keyword_agreement.rate == 1


def test_training_summary_has_null_rate_and_keyword_agreement_and_ignores_gold():
    conversations = [[Turn("I need a taxi to the airport.", topic="gardening")], [Turn("Hello.")]] * 20
    summary = format_training_summary(MODEL, Corpus("sample", conversations))
    assert "no topic: 50.0% of utterances" in summary
    assert "agreement with unambiguous keywords: 100.0% of 20 requests" in summary
    assert "problem: 50% of conversations never get a topic." in summary
    assert "gold" not in summary


def test_agreement_with_unambiguous_keywords_excludes_the_keywords_that_training_found_ambiguous():
    texts = ["My invoice", "My refund", "A refund of the invoice", "The invoice for the parcel"]
    matches = match_keywords(TOPICS, Corpus("sample", [[Turn(text)] for text in texts]))
    predictions = ["billing", "delivery", "billing", "login"]
    statistics = compute_topic_statistics(matches, {"billing": ["refund"]}, predictions, [0] * 4, None)
    lines = "\n".join(format_topic_statistics(statistics))
    assert "agreement with unambiguous keywords: 100.0% of 2 requests" in lines
    assert "do not decide a label alone: refund" in lines
    assert "agreement with all keywords: 66.7% of 3 requests" in lines


def test_informative_sample_covers_each_doubtful_subject():
    subjects = ["taxi"] * 60 + ["mortgage"] * 44 + ["violin"] * 8 + ["parrot"] * 8
    conversations = [[Turn(f"about the {subject} {index}")] for index, subject in enumerate(subjects)]
    evaluation = make_evaluation(conversations, ["ridesharing"] * 120, [0.99] * 60 + [0.6] * 60)
    selected = select_conversations(evaluation, 3, "informative", np.random.default_rng(0))
    assert sorted(subjects[index] for index in selected) == ["mortgage", "parrot", "violin"]
    for count in (1, 100, 500):
        assert len(set(select_conversations(evaluation, count, "informative", np.random.default_rng(0)))) == min(
            count, 120
        )


def test_recurring_speakers_are_responders_if_requesters_have_their_own_ids():
    conversations = [[Turn("Hello", "acme_help"), Turn("My bag", f"user{index}")] for index in range(5)]
    assert find_request_turns(Corpus("posts", conversations)) == [[1], [3], [5], [7], [9]]


def test_corpus_keeps_a_repeated_utterance_id_that_the_engine_has_forgotten(tmp_path):
    utterance_ids = [*range(40), 39, *range(40)]
    records = [{"conversation_id": 1, "utterance_id": str(index), "text": "hello"} for index in utterance_ids]
    assert len(read_corpus(str(write_jsonl(tmp_path / "data.jsonl", records))).turns) == 80
