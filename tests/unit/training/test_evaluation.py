"""The keys of `evaluate --json`, and the regression gate."""

import orjson
import pytest
from click.testing import CliRunner

from tests.support.data import write_jsonl
from training.cli import main
from training.evaluation.json_report import encode_json_report
from training.evaluation.workflow import find_regressions, run_evaluation

SCORE_KEYS = ["utterances", "accuracy", "accuracy_low", "accuracy_high", "macro_f1"]
SEGMENTATION_KEYS = ["window_diff", "pk", "mae"]
TOPIC_KEYS = [
    "null_rate",
    "segments",
    "segment_turns",
    "unlisted_gold",
    "null_conversation_rate",
    "changes_per_conversation",
]
GOLD_TOPIC_KEYS = ["gold_changes_per_conversation", "spurious_changes_per_conversation"]
CONFIDENCE_KEYS = ["calibration_error", "confident_share", "confident_accuracy"]
DISAGREEMENT_KEYS = ["differs", "changes"]


def evaluate_texts(directory, model_name, baseline_name=None, **gold_fields):
    texts = ["I need a taxi to the airport.", "Where are you now?", "Thanks."]
    records = [{"conversation_id": 1, "text": text, **gold_fields} for text in texts]
    data_path = write_jsonl(directory / "data.jsonl", records)
    return run_evaluation(model_name=model_name, baseline_name=baseline_name, data_path=str(data_path))


def test_json_report_keys_with_gold_labels(tmp_path):
    result = evaluate_texts(tmp_path, "sgd", "switchboard", act="inform", topic="gardening")
    report = orjson.loads(encode_json_report(result.report))
    assert list(report) == ["model_version", "data", "conversations", "utterances", "acts", "topics"]
    acts = report["acts"]
    assert list(acts) == ["shares", *SCORE_KEYS, *CONFIDENCE_KEYS, "per_label", "against", "findings"]
    assert list(acts["per_label"]["inform"]) == ["utterances", "precision", "recall", "f1"]
    assert list(acts["against"]) == ["model_version", *SCORE_KEYS, "gain", "mcnemar_p", *DISAGREEMENT_KEYS]
    change = acts["against"]["changes"][0]
    assert list(change) == ["model", "other", "utterances", "example"]
    assert change["example"] == [{"speaker": None, "text": "I need a taxi to the airport."}]
    topics = report["topics"]
    assert list(topics) == [
        *("shares", *SCORE_KEYS, *CONFIDENCE_KEYS, *SEGMENTATION_KEYS, "per_label"),
        *(*TOPIC_KEYS, *GOLD_TOPIC_KEYS, "keyword_agreement", "rule", "findings"),
    ]
    assert list(topics["segment_turns"]) == ["p10", "median", "p90"]
    assert topics["unlisted_gold"] == ["gardening"]
    assert list(topics["rule"]) == [*SCORE_KEYS, *SEGMENTATION_KEYS, "gain", "mcnemar_p", *DISAGREEMENT_KEYS]


def test_json_report_omits_scores_without_gold_labels(tmp_path):
    report = orjson.loads(encode_json_report(evaluate_texts(tmp_path, "sgd", "sgd").report))
    assert list(report["acts"]) == ["shares", "against", "findings"]
    assert list(report["topics"]) == ["shares", *TOPIC_KEYS, "keyword_agreement", "rule", "against", "findings"]
    assert list(report["topics"]["rule"]) == DISAGREEMENT_KEYS
    assert list(report["topics"]["against"]) == ["model_version", *DISAGREEMENT_KEYS]


@pytest.mark.parametrize("baseline_name", [None, "sgd"])
def test_no_regressions_without_a_different_baseline(tmp_path, baseline_name):
    assert find_regressions(evaluate_texts(tmp_path, "sgd", baseline_name), max_change=0) == []


def test_changed_labels_and_a_missing_task_are_regressions(tmp_path):
    change_message, task_message = find_regressions(evaluate_texts(tmp_path, "switchboard", "sgd"), max_change=0.5)
    assert change_message == "100.0% of acts would change, which is over --max-change 0.5"
    assert "has no model for topics" in task_message


def test_encoding_option_overrides_detection(tmp_path):
    path = tmp_path / "chats.csv"
    path.write_text("conversation_id,text\nc,Gdzie jest moja paczka? Zgubiła się\n", encoding="utf-16-le")
    arguments = ["evaluate", "--model", "starter", "--data", str(path)]
    assert "needs an --encoding" in CliRunner().invoke(main, arguments).stderr
    assert CliRunner().invoke(main, [*arguments, "--encoding", "utf-16-le"]).exit_code == 0
