"""The commands, measured in wall-clock time with their start-up."""

import gzip
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from statistics import quantiles
from typing import NamedTuple

import orjson
import pandas
import psutil

from models.records.events import encode_json
from stream_app import ConversationClient
from tests.benchmarks import harness
from tests.benchmarks.harness import format_range, generate_traffic
from tests.support.commands import BIN_DIRECTORY, run_command
from tests.support.data import DEMO_CHATS_PATH, parse_jsonl, write_jsonl
from training.reproduce.markdown import format_table

LARGE_CASE = "25 times as much, no conversation ending, on every core"


class CommandCost(NamedTuple):
    seconds: float
    peak_megabytes: float


class LabelCase(NamedTuple):
    input_name: str
    arguments: list
    cores: Sequence[int] = (harness.WORKER_CORE,)


def measure_command(program, *arguments, cores=harness.CORES, env=None):
    command = ["taskset", "-c", ",".join(map(str, cores)), BIN_DIRECTORY / program, *map(str, arguments)]
    start_time = time.monotonic()
    peak_megabytes = 0
    with tempfile.TemporaryFile() as stderr:
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr, env=env)
        for poll_index in count():
            if process.poll() is not None:
                break
            time.sleep(0.01)
            if poll_index % 25 == 0:
                peak_megabytes = max(peak_megabytes, harness.get_memory_megabytes(process))
        stderr.seek(0)
        assert process.returncode == 0, stderr.read()
    return CommandCost(time.monotonic() - start_time, peak_megabytes)


def format_command_seconds(repeat_count, *arguments, env=None):
    return format_range([measure_command("turnstream", *arguments, env=env).seconds for _ in range(repeat_count)], 2)


def write_inputs(records, directory):
    """Write `records` in each format, and return each input's record count. Slow formats get a tenth."""
    frame = pandas.DataFrame(records).astype({"end": "boolean"})
    small_frame = frame.head(len(records) // 10)
    write_jsonl(directory / "in.jsonl", records)
    (directory / "in.jsonl.gz").write_bytes(gzip.compress((directory / "in.jsonl").read_bytes(), 1))
    (directory / "in.json").write_bytes(orjson.dumps(records, option=orjson.OPT_INDENT_2))
    frame.to_csv(directory / "in.csv", index=False)
    frame.to_parquet(directory / "in.parquet")
    small_frame.to_excel(directory / "in.xlsx", index=False)
    for suffix, header, template in [
        ("txt", "", "{speaker}: {text}\n"),
        ("vtt", "WEBVTT\n\n", "00:01.000 --> 00:02.000\n<v {speaker}>{text}\n\n"),
    ]:
        (directory / suffix).mkdir()
        for conversation_id, turns in small_frame.groupby("conversation_id"):
            body = "".join(template.format(**turn) for turn in turns.to_dict("records"))
            (directory / suffix / f"{conversation_id}.{suffix}").write_text(header + body)
    sizes = dict.fromkeys(("in.jsonl", "in.jsonl.gz", "in.json", "in.csv", "in.parquet"), len(records))
    return sizes | dict.fromkeys(("in.xlsx", "txt", "vtt"), len(small_frame))


def write_large_input(records, path):
    data = b"".join(encode_json(record | {"end": False}) + b"\n" for record in records)
    with path.open("wb") as file:
        file.writelines(data.replace(b'"conversation_id":"', b'"conversation_id":"%d-' % index) for index in range(25))
    return 25 * len(records)


def measure_label_case(case, directory, checkout):
    variables = os.environ | {"PYTHONPATH": harness.build_python_path(checkout)}
    arguments = ["label", directory / case.input_name, *case.arguments]
    return measure_command("turnstream", *arguments, cores=case.cores, env=variables)


def measure_label(options):
    records = generate_traffic(options.input_path, int(400_000 * options.scale))
    rows = []
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        sizes = write_inputs(records, directory)
        cases = {f"{name} to .jsonl": LabelCase(name, ["--output", directory / "out.jsonl"]) for name in sizes}
        for suffix, *flags in (["csv"], ["parquet"], ["csv", "--keep-columns"]):
            arguments = ["--output", directory / f"out.{suffix}", *flags]
            cases[" ".join([f"in.jsonl to .{suffix}", *flags])] = LabelCase("in.jsonl", arguments)
        cases["in.jsonl on every core"] = LabelCase("in.jsonl", [], harness.CORES)
        cases["in.jsonl to summaries"] = LabelCase("in.jsonl", ["--summaries"])
        cases["in.jsonl to summaries on every core"] = LabelCase("in.jsonl", ["--summaries"], harness.CORES)
        if options.is_selected(LARGE_CASE):
            sizes["large.jsonl"] = write_large_input(records, directory / "large.jsonl")
            cases[LARGE_CASE] = LabelCase("large.jsonl", [], harness.CORES)
        for name in filter(options.is_selected, cases):
            case = cases[name]
            size = sizes[case.input_name]
            # A release before 0.3 has no `--summaries`.
            checkouts = list(options.checkouts.values())[: 1 if "--summaries" in case.arguments else None]
            repeats = [
                [measure_label_case(case, directory, checkout) for checkout in checkouts]
                for _ in range(1 if name == LARGE_CASE else options.repeat_count)
            ]
            rates = [format_range([size / cost.seconds for cost in costs]) for costs in zip(*repeats, strict=True)]
            rows.append([name, f"{size:,}", f"{max(costs[0].peak_megabytes for costs in repeats):.0f}", *rates])
    header = ["", "Utterances", "MB", *options.checkouts]
    yield format_table("`turnstream label`, in utterances a second with its start-up", header, rows)
    small_jobs = {"`--help`": ["--help"], "`label` on the demo chats": ["label", DEMO_CHATS_PATH]}
    rows = [[name, format_command_seconds(options.repeat_count, *arguments)] for name, arguments in small_jobs.items()]
    yield format_table("Small jobs", ["", "Seconds"], rows)


def measure_send(servers, options):
    records = generate_traffic(options.input_path, int(400_000 * options.scale))
    with harness.open_environment(servers) as environment:
        paths = [DEMO_CHATS_PATH, write_jsonl(environment.directory / "in.jsonl", records)]
        cells = [format_command_seconds(options.repeat_count, "send", p, env=environment.variables) for p in paths]
    yield format_table("`turnstream send`, in seconds", ["The demo chats", f"{len(records):,} utterances"], [cells])


def measure_lookup(servers, options):
    """Time `ConversationClient` and `turnstream show` on the open conversations that a worker has stored."""
    record_count = int(100_000 * options.scale)
    records = generate_traffic(options.input_path, record_count, max_concurrent=record_count // 10)
    conversation_ids = sorted({record["conversation_id"] for record in records})
    with harness.open_environment(servers) as environment:
        environment.send_utterances(record | {"end": False} for record in records)
        worker = harness.start_pinned_worker(environment)
        environment.wait_until_committed()
        environment.stop_worker(worker)
        milliseconds = []
        with ConversationClient(environment.settings) as client:
            for conversation_id in random.Random(0).choices(conversation_ids, k=5000 * options.repeat_count):
                start_time = time.perf_counter()
                conversation = client.get_conversation(conversation_id)
                milliseconds.append(1000 * (time.perf_counter() - start_time))
                assert conversation.is_open
        show = format_command_seconds(options.repeat_count, "show", conversation_ids[0], env=environment.variables)
    percentiles = quantiles(milliseconds, n=100)
    row = [f"{len(conversation_ids):,}", f"{percentiles[49]:.2f}", f"{percentiles[98]:.2f}", show]
    titles = ["Open conversations", "Client p50 ms", "Client p99 ms", "`turnstream show` seconds"]
    yield format_table("Looking up a conversation", titles, [row])


def prepare_training_commands(records, directory):
    """Write training inputs, with the starter's labels in place of gold acts, and return the commands by name."""
    start = datetime(2027, 1, 4, tzinfo=UTC)
    interval = timedelta(weeks=4) / len(records)
    records = [record | {"timestamp": (start + index * interval).isoformat()} for index, record in enumerate(records)]
    labels = run_command("turnstream", "label", write_jsonl(directory / "in.jsonl", records), "--text").stdout
    data_path = write_jsonl(directory / "labelled.jsonl", parse_jsonl(labels))
    topics_path = directory / "topics.yaml"
    topics_path.write_bytes(run_command("turnstream-train", "keywords", "--train", data_path).stdout)
    evaluate = ["turnstream-train", "evaluate", "--model", "starter", "--data", data_path]
    inputs = ["--train", data_path, "--topics", topics_path]
    return {
        "keywords": ["turnstream-train", "keywords", "--train", data_path],
        "keywords --topics": ["turnstream-train", "keywords", *inputs],
        "topics": ["turnstream-train", "topics", *inputs, "--out", directory / "topics"],
        "topics, from the list alone": [
            "turnstream-train",
            "topics",
            "--topics",
            topics_path,
            "--out",
            directory / "list",
        ],
        "report": ["turnstream-train", "report", *evaluate[2:], "--out", directory / "support.html"],
        "acts": ["turnstream-train", "acts", "--train", data_path, "--out", directory / "acts"],
        "evaluate": evaluate,
        "evaluate --report": [*evaluate, "--report", directory / "report.html"],
        "models publish": ["turnstream", "models", "publish", "starter"],
    }


def measure_training(options):
    """Run each command once, because some take minutes."""
    sizes = [int(15_000 * options.scale), int(150_000 * options.scale)]
    rows = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory_name:
            commands = prepare_training_commands(generate_traffic(options.input_path, size), Path(directory_name))
            variables = os.environ | {"TURNSTREAM_REGISTRY": f"{directory_name}/registry"}
            for name in filter(options.is_selected, commands):
                cost = measure_command(*commands[name], env=variables)
                rows.setdefault(name, [f"`{name}`"]).append(f"{cost.seconds:.1f} s, {cost.peak_megabytes:,.0f} MB")
    yield format_table("Training", ["", *(f"{size:,} utterances" for size in sizes)], rows.values())
