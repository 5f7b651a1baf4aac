import csv
import gzip
import io
import os
import signal
import subprocess
from contextlib import contextmanager

import orjson
import psutil
import pyarrow.parquet
import pytest

from stream_app import Labeler
from stream_app.offline.sharding import SHARDING_THRESHOLD
from tests.support.commands import BIN_DIRECTORY, run_command, wait_until
from tests.support.data import DEMO_CHATS_PATH, generate_conversations, index_by_turn, parse_jsonl, write_jsonl

LABEL_COMMAND = [BIN_DIRECTORY / "turnstream", "label"]
RECORDS_WITH_EXTRA_FIELDS = [
    {"conversation_id": 7, "text": "=1+1", "topic": "gold", "score": 1, "wide": 2**60, "tags": ["a"]},
    {"conversation_id": 7, "text": "I need a cab", "score": 2.5, "wide": 0.5, "@late": True, "timestamp": 5},
]


def restore_default_sigint():
    """Undo the SIG_IGN that a shell's background job inherits."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def start_sharded_command(directory):
    """Yield a command that has labelled a sharded input and is waiting for more, and its shard processes."""
    line_count = SHARDING_THRESHOLD + 100
    records = [{"conversation_id": index % 500, "text": "Hello"} for index in range(line_count)]
    output_path = directory / "labels.jsonl"
    with (
        output_path.open("wb") as output,
        subprocess.Popen(
            [*LABEL_COMMAND, "--processes", "2"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.PIPE,
            preexec_fn=restore_default_sigint,
            process_group=0,
        ) as process,
    ):
        try:
            process.stdin.write(write_jsonl(directory / "input.jsonl", records).read_bytes())
            process.stdin.flush()
            wait_until(lambda: output_path.read_bytes().count(b"\n") == line_count)
            children = psutil.Process(process.pid).children()
            shards = [child for child in children if "--multiprocessing-fork" in child.cmdline()]
            assert len(shards) == 2
            yield process, shards
        finally:
            process.kill()


@pytest.mark.slow
def test_csv_keeps_input_columns_and_escapes_formulas(tmp_path):
    input_path = write_jsonl(tmp_path / "input.jsonl", RECORDS_WITH_EXTRA_FIELDS)
    output_path = tmp_path / "labels.csv"
    run_command("turnstream", "label", input_path, "--model", "sgd", "--keep-columns", "--output", output_path)
    first, second = csv.DictReader(io.StringIO(output_path.read_text("utf-8-sig")))
    assert (first["text"], first["input_topic"], first["tags"], first["turn"]) == ("'=1+1", "gold", '["a"]', "0")
    assert (second["'@late"], second["topic"]) == ("True", "ridesharing")
    relabelled = parse_jsonl(run_command("turnstream", "label", output_path, "--text").stdout)
    assert [label["text"] for label in relabelled] == ["=1+1", "I need a cab"]


@pytest.mark.slow
def test_parquet_column_type_represents_all_values(tmp_path):
    input_path = write_jsonl(tmp_path / "input.jsonl", RECORDS_WITH_EXTRA_FIELDS)
    output_path = tmp_path / "labels.parquet"
    run_command("turnstream", "label", input_path, "--keep-columns", "--output", output_path)
    columns = pyarrow.parquet.read_table(output_path).to_pydict()
    expected = {
        "conversation_id": ["7", "7"],
        "score": [1.0, 2.5],
        "wide": [str(2**60), "0.5"],
        "tags": ['["a"]', None],
        "@late": [None, True],
        "turn": [0, 1],
        "timestamp": [None, 5],
    }
    assert {name: columns[name] for name in expected} == expected


@pytest.mark.parametrize("relative_path", ["a.jsonl", "january/4/a.jsonl"])
def test_output_never_overwrites_a_file_in_the_input_directory(tmp_path, relative_path):
    path = tmp_path / relative_path
    path.parent.mkdir(parents=True, exist_ok=True)
    original_content = write_jsonl(path, RECORDS_WITH_EXTRA_FIELDS).read_bytes()
    result = run_command("turnstream", "label", tmp_path, "--output", path, check=False)
    assert result.returncode == 1
    assert path.read_bytes() == original_content
    assert result.stderr.startswith(b"Error: ")
    assert b"is also input" in result.stderr


@pytest.mark.slow
def test_sharded_output_equals_single_process_output(tmp_path):
    records = generate_conversations(SHARDING_THRESHOLD // 8)
    assert len(records) > SHARDING_THRESHOLD
    input_path = write_jsonl(tmp_path / "input.jsonl", [*records, records[-1]])
    output_path = tmp_path / "labels.jsonl.gz"
    for module_name in ("models", "multiprocessing"):
        (tmp_path / f"{module_name}.py").write_text("raise SystemExit('imported from the working directory')")
    result = run_command("turnstream", "label", input_path, "--processes", 3, "--output", output_path, cwd=tmp_path)
    assert result.stderr == b"utterances dropped as repeats of an `utterance_id`: 1\n"
    labels = parse_jsonl(gzip.decompress(output_path.read_bytes()))
    assert [label["event_id"] for label in labels] == [f"line {index + 1}" for index in range(len(records))]
    assert index_by_turn(labels) == index_by_turn(Labeler().label(records))


@pytest.mark.slow
def test_killed_shard_fails_the_command(tmp_path):
    with start_sharded_command(tmp_path) as (process, shards):
        shards[0].kill()
        _, stderr = process.communicate(DEMO_CHATS_PATH.read_bytes(), timeout=60)
    assert process.returncode == 1
    assert stderr.startswith(b"Error: a labelling process terminated unexpectedly")


@pytest.mark.slow
def test_shards_exit_when_the_command_is_killed(tmp_path):
    with start_sharded_command(tmp_path) as (process, shards):
        process.kill()
        wait_until(lambda: not any(map(is_running, shards)))


@pytest.mark.slow
def test_ctrl_c_stops_the_shards_without_a_traceback(tmp_path):
    with start_sharded_command(tmp_path) as (process, shards):
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 1
        assert process.stderr.read().strip() == b"Aborted!"
        assert not any(map(is_running, shards))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_keeps_the_previous_output(tmp_path, signal_number):
    output_path = tmp_path / "labels.jsonl"
    output_path.write_text("previous")
    with subprocess.Popen(
        [*LABEL_COMMAND, "--output", output_path], stdin=subprocess.PIPE, preexec_fn=restore_default_sigint
    ) as process:
        process.stdin.write(DEMO_CHATS_PATH.read_bytes())
        process.stdin.flush()
        wait_until(lambda: any(path.stat().st_size > 100 for path in tmp_path.iterdir()))
        process.send_signal(signal_number)
        assert process.wait(30) != 0
    assert list(tmp_path.iterdir()) == [output_path]
    assert output_path.read_text() == "previous"


def test_piped_input_is_labelled_line_by_line():
    with subprocess.Popen(LABEL_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for turn in range(3):
            process.stdin.write(b'{"conversation_id": "c", "text": "Hello"}\n')
            assert orjson.loads(process.stdout.readline())["turn"] == turn
