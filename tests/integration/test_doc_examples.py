"""The commands and programs in the documentation, run verbatim."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys

import orjson
import pandas
import yaml

from models.bundles.bundle import load_bundle
from models.bundles.starters import load_starter
from models.mapping.loader import load_mapper
from tests.support.commands import BIN_DIRECTORY, run_command
from tests.support.data import (
    DEMO_CHATS_PATH,
    KEYWORDS_YAML,
    REPOSITORY_ROOT,
    generate_labelled_conversations,
    parse_jsonl,
    write_jsonl,
)
from tests.support.embeddings import create_offline_variables

SKIPPED_COMMAND_PREFIXES = ("make ", "docker ", "kubectl ", "uv ", "python3.14 ")


def extract_code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY_ROOT / page).read_text())


def extract_script(page):
    lines = "".join(extract_code_blocks(page, "sh")).splitlines()
    # `bash -e` ignores the failure of a command that precedes &&.
    return "\n".join(line.removesuffix(" &&") for line in lines if not line.startswith(SKIPPED_COMMAND_PREFIXES))


def run_script(script, directory, variables=os.environ):
    """Run `script` in `directory`, kill its background processes, and return its combined stdout and stderr."""
    output_path = directory / "script-output"
    with output_path.open("w") as output_file:
        process = subprocess.Popen(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=directory,
            env={**variables, "PATH": f"{BIN_DIRECTORY}:{variables['PATH']}"},
            stdin=subprocess.DEVNULL,
            stdout=output_file,
            stderr=output_file,
            start_new_session=True,
        )
    try:
        exit_code = process.wait()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    output = output_path.read_text()
    assert exit_code == 0, output[-3000:]
    return output


def test_readme(environment):
    (environment.directory / "deploy").mkdir()
    shutil.copy(DEMO_CHATS_PATH, environment.directory / "deploy")
    output = run_script(extract_script("README.md"), environment.directory, environment.variables)
    assert output.count('"model_version"') == 2 * 38


def test_mappings_and_operations_pages(environment):
    directory = environment.directory
    for block in extract_code_blocks("docs/mappings.md", "yaml"):
        mapping_path = directory / block.split()[1]  # each block starts with the comment "# FILE_NAME"
        mapping_path.write_text(block)
        load_mapper(str(mapping_path))
    (directory / "export.jsonl").write_text(extract_code_blocks("docs/mappings.md", "json")[0])
    environment.create_topics()
    output = run_script(extract_script("docs/mappings.md"), directory, environment.variables)
    label = orjson.loads(output.splitlines()[0])
    assert (label["queue"], label["speaker"], label["topic"]) == ("sales", "customer", "delivery")
    output = run_script(extract_script("docs/operations.md"), directory, environment.variables)
    assert "there are no dead letters" in output


def test_files_page(tmp_path):
    pandas.DataFrame(parse_jsonl(DEMO_CHATS_PATH.read_bytes())).to_csv(tmp_path / "chats.csv", index=False)
    (tmp_path / "example.py").write_text(extract_code_blocks("docs/files.md", "python")[0])
    assert "billing" in run_script(extract_script("docs/files.md") + "\npython example.py > counts", tmp_path)
    assert "billing" in (tmp_path / "counts").read_text()
    assert len(pandas.read_csv(tmp_path / "labelled.csv")) == 38


def test_topics_and_models_pages_and_the_nightly_job(tmp_path):
    (tmp_path / "transcripts").mkdir()
    # Users' transcripts have no gold labels.
    transcripts = pandas.DataFrame(generate_labelled_conversations(60)).drop(columns=["act", "topic"])
    transcripts.to_csv(tmp_path / "chats.csv", index=False)
    shutil.copy(tmp_path / "chats.csv", tmp_path / "transcripts")
    (tmp_path / "edited.yaml").write_text(KEYWORDS_YAML)
    proposal_command, *training_commands = extract_script("docs/topics.md").splitlines()
    cron_job = yaml.safe_load((REPOSITORY_ROOT / "deploy/kubernetes/nightly.yaml").read_text())
    [nightly_script] = cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"]
    commands = [
        proposal_command,
        "test -s topics.yaml",
        "cp edited.yaml topics.yaml",
        *training_commands,
        extract_script("docs/models.md"),
        nightly_script,
    ]
    run_script(
        "\n".join(commands), tmp_path, os.environ | {"HOME": str(tmp_path)} | create_offline_variables(tmp_path / "hub")
    )
    assert load_bundle(tmp_path / "new").get_task_files("acts") == load_starter("starter").get_task_files("acts")

    test_path = write_jsonl(tmp_path / "test.jsonl", generate_labelled_conversations(30, seed=1))
    variables = os.environ | {"TURNSTREAM_REGISTRY": str(tmp_path / "registry")}
    result = run_command(
        "turnstream-train", "evaluate", "--model", "current", "--data", test_path, "--json", env=variables
    )
    assert orjson.loads(result.stdout)["topics"]["accuracy"] > 0.93


def test_report_page(tmp_path):
    transcripts = pandas.DataFrame(generate_labelled_conversations(60)).assign(channel="chat")
    transcripts["timestamp"] = [f"{4 + index % 14}/1/2027 10:15" for index in transcripts["conversation_id"]]
    transcripts.to_csv(tmp_path / "export.csv", index=False)
    run_script(extract_script("docs/report.md"), tmp_path, os.environ | create_offline_variables(tmp_path / "hub"))
    assert "By channel" in (tmp_path / "report.html").read_text()
    document = orjson.loads((tmp_path / "emerging.json").read_bytes())
    assert (document["current"]["end"], document["emerging_subjects"]) == ("2027-01-17", [])


def test_acts_page(tmp_path):
    write_jsonl(tmp_path / "labelled.jsonl", generate_labelled_conversations(4))
    write_jsonl(tmp_path / "held-out.jsonl", generate_labelled_conversations(4, seed=1))
    run_script(extract_script("docs/acts.md"), tmp_path)
    assert (tmp_path / "report.html").exists()
    assert load_bundle(tmp_path / "tuned").read_model_info("acts").labels == ["agree", "ask", "tell"]


def test_example_consumer_routes_by_topic_and_alerts_on_escalation(environment):
    environment.wait_for_log("ready", environment.start_worker())
    command = [sys.executable, REPOSITORY_ROOT / "docs/examples/route.py"]
    texts = ["Hello", "My parcel has not been delivered.", "I want to speak to a manager."]
    with subprocess.Popen(
        command, env=environment.variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as consumer:
        try:
            assert consumer.stderr.readline() == b"listening\n"
            environment.send_utterances({"conversation_id": "c", "speaker": "customer", "text": text} for text in texts)
            actions = [orjson.loads(consumer.stdout.readline()) for _ in range(2)]
            assert [(each["action"], each.get("queue")) for each in actions] == [
                ("route", "logistics"),
                ("alert", None),
            ]
        finally:
            consumer.kill()
