import os

import orjson
import pytest

from models.bundles.bundle import Bundle, load_bundle
from models.bundles.starters import load_starter
from tests.support.commands import run_command
from tests.support.data import (
    DEMO_CHATS_PATH,
    KEYWORDS_YAML,
    TRAVEL_CHATS_PATH,
    generate_labelled_conversations,
    parse_jsonl,
    write_jsonl,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def output_directory(tmp_path):
    load_starter("starter").save(tmp_path / "out")
    return tmp_path / "out"


def run_act_training(output_directory, *options):
    train_path = write_jsonl(output_directory.parent / "train.jsonl", generate_labelled_conversations(5))
    arguments = ["--train", train_path, "--out", output_directory, *options]
    return run_command("turnstream-train", "acts", *arguments, check=False)


def run_evaluate(model, data_path, *options, check=True):
    return run_command("turnstream-train", "evaluate", "--model", model, "--data", data_path, *options, check=check)


def test_existing_bundle_is_not_replaced_without_overwrite(output_directory):
    process = run_act_training(output_directory)
    assert process.returncode == 1
    assert b"already contains a bundle; choose another --out" in process.stderr
    assert load_bundle(output_directory).version == load_starter("starter").version


def test_overwrite_does_not_delete_files_outside_the_bundle(output_directory):
    (output_directory / "notes.txt").write_text("user data")
    process = run_act_training(output_directory, "--overwrite")
    assert process.returncode == 1
    assert b"not part of a bundle; choose another --out" in process.stderr
    assert (output_directory / "notes.txt").read_text() == "user data"
    assert load_bundle(output_directory).version == load_starter("starter").version


def test_html_report_is_self_contained_and_escapes_text(tmp_path):
    record = {"conversation_id": 1, "text": "<script>alert(1)</script> Goodbye.", "act": "<b>", "topic": "banks"}
    report_path = tmp_path / "report.html"
    process = run_evaluate("starter", write_jsonl(tmp_path / "data.jsonl", [record]), "--report", report_path)
    html = report_path.read_text()
    assert b"acts: accuracy 0.0%" in process.stdout
    assert "&lt;script&gt;alert(1)" in html
    assert not any(fragment in html for fragment in ("<script", "src=", "href=", "<b><b>"))


def test_corrected_sample_scores_the_model_and_the_keyword_rule(tmp_path):
    sample_path = tmp_path / "sample.csv"
    options = ["--json", "--sample", sample_path]
    report = orjson.loads(run_evaluate("sgd", TRAVEL_CHATS_PATH, *options, "--against", "switchboard").stdout)
    assert "accuracy" not in report["topics"]
    assert report["topics"]["null_rate"] == report["topics"]["shares"]["none"] > 0
    assert report["acts"]["against"]["differs"] == 1

    sample_path.write_bytes(sample_path.read_bytes().replace(b'"weather"', b"Travel"))
    assert b"may hold corrections" in run_evaluate("sgd", TRAVEL_CHATS_PATH, *options, check=False).stderr
    scores = orjson.loads(run_evaluate("sgd", sample_path, "--json").stdout)["topics"]
    assert scores["accuracy"] == pytest.approx(1 - report["topics"]["shares"]["weather"], abs=1e-3)
    assert scores["accuracy_low"] < scores["accuracy"] < scores["accuracy_high"]
    # The keyword rule predicts weather for the same two turns.
    assert scores["rule"]["accuracy"] == pytest.approx(36 / 38, abs=1e-3)


def test_regression_against_a_baseline_exits_with_code_3(tmp_path):
    labels = parse_jsonl(run_command("turnstream", "label", DEMO_CHATS_PATH, "--text").stdout)
    gold_path = write_jsonl(tmp_path / "gold.jsonl", labels)
    worse_model = tmp_path / "worse"
    files = load_starter("switchboard").get_task_files("acts") | load_starter("starter").get_task_files("topics")
    Bundle(files).save(worse_model)

    improvement = run_evaluate("starter", gold_path, "--against", worse_model)
    assert improvement.stderr == b""
    regression = run_evaluate(worse_model, gold_path, "--against", "starter", check=False)
    assert regression.returncode == 3
    assert b"acts are 100.0 points worse" in regression.stderr
    large_change = run_evaluate(worse_model, DEMO_CHATS_PATH, "--against", "starter", "--max-change", 0.5, check=False)
    assert large_change.returncode == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], b"cannot be downloaded from Hugging Face"),
        (["--method", "paper"], b"--method paper requires --train"),
        (["--corrections", DEMO_CHATS_PATH], b"--corrections requires --train"),
    ],
)
def test_topics_without_transcripts_reports_what_is_missing(tmp_path, options, message):
    (tmp_path / "topics.yaml").write_text(KEYWORDS_YAML)
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    arguments = ["--topics", "topics.yaml", "--out", "model", *options]
    process = run_command("turnstream-train", "topics", *arguments, check=False, cwd=tmp_path, env=offline)
    assert process.returncode
    assert message in process.stderr
    assert not (tmp_path / "model").exists()


def test_topic_training_continues_without_the_default_embeddings_and_ends_with_a_summary(tmp_path):
    (tmp_path / "topics.yaml").write_text(KEYWORDS_YAML)
    write_jsonl(tmp_path / "train.jsonl", generate_labelled_conversations(30))
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    arguments = ["--topics", "topics.yaml", "--train", "train.jsonl", "--out", "model"]
    process = run_command("turnstream-train", "topics", *arguments, cwd=tmp_path, env=offline)
    assert b"Continuing without pretrained embeddings" in process.stderr
    assert b"agreement with unambiguous keywords" in process.stderr
    assert load_bundle(tmp_path / "model").read_model_info("topics").card.settings["embeddings"] == "none"
