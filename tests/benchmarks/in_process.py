"""The engine and `Labeler`, measured in CPU time."""

import os
import subprocess
import sys
import time
from collections import Counter
from itertools import batched, product
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch

from models.bundles.starters import load_starter
from models.features.tokenization import encode_with_shared_split
from models.inference import turn_batch
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.records.events import encode_json
from models.records.utterance import parse_utterance
from models.runtime import tune_garbage_collector
from tests.benchmarks.alternatives.eager import EagerRunner
from tests.benchmarks.harness import build_python_path, format_range, generate_traffic
from training.reproduce.markdown import format_table

BATCH_SIZE = 4000


class LabelerCase(NamedTuple):
    records: list[dict]
    model: str = "starter"
    call_size: int = sys.maxsize
    container: str = "list"


def measure_microseconds(item_count, function, *arguments):
    start_time = time.process_time()
    function(*arguments)
    return (time.process_time() - start_time) / item_count * 1e6


def run_engine(model, utterances):
    states = {}
    acts = []
    for batch in batched(utterances, BATCH_SIZE, strict=False):
        [result] = label_batches([UtteranceBatch(batch, states)], model)
        states.update(result.states)
        acts += (label["act"] for label in result.labels)
    return acts


def generate_utterances(options):
    records = generate_traffic(options.input_path, int(100_000 * options.scale))
    return [parse_utterance(record, f"line {index}") for index, record in enumerate(records)]


def compare_with_torch(options):
    torch.set_num_threads(1)
    bundle = load_starter("sgd")  # `EagerRunner` needs networks whose step returns logits
    utterances = generate_utterances(options)
    onnx_model = LoadedModel(bundle)
    eager_model = LoadedModel(bundle)
    eager_model.piece_tokenizers = []  # each `EagerRunner` tokenizes for itself
    eager_model.acts = EagerRunner(bundle, "acts")
    eager_model.topics = EagerRunner(bundle, "topics")
    assert np.mean(np.array(run_engine(onnx_model, utterances)) == run_engine(eager_model, utterances)) > 0.999
    tune_garbage_collector()
    models = {"the engine": onnx_model, "eager torch": eager_model, "eager torch with oneDNN": eager_model}
    costs = {name: [] for name in models}
    for _, (name, model) in product(range(options.repeat_count), models.items()):
        with torch.backends.mkldnn.flags(enabled="oneDNN" in name, allow_tf32=None):
            costs[name].append(measure_microseconds(len(utterances), run_engine, model, utterances))
    rows = [[name, format_range(values, 1)] for name, values in costs.items()]
    yield format_table("The engine", ["", "µs an utterance"], rows)


def profile_engine(options):
    bundle = load_starter("starter")
    utterances = generate_utterances(options)
    model = LoadedModel(bundle)
    seconds_by_stage = Counter()

    def add_timer(stage, function):
        def run_timed(*arguments):
            start_time = time.perf_counter()
            result = function(*arguments)
            seconds_by_stage[stage] += time.perf_counter() - start_time
            return result

        return run_timed

    run_engine(model, utterances)
    tune_garbage_collector()
    for task, graph in product(bundle.tasks, ("encode", "step")):
        session = getattr(getattr(model, task), f"_{graph}_session")
        session.run = add_timer(f"{task}: {graph}", session.run)
    with mock.patch.object(turn_batch, "encode_with_shared_split", add_timer("tokenization", encode_with_shared_split)):
        total = measure_microseconds(len(utterances), run_engine, model, utterances)
    costs = {stage: seconds / len(utterances) * 1e6 for stage, seconds in seconds_by_stage.items()}
    costs["states, counters and events"] = total - sum(costs.values())
    yield format_table("Inside the engine", ["", "µs"], [[stage, f"{cost:.1f}"] for stage, cost in costs.items()])


def list_labeler_cases(options):
    records = generate_traffic(options.input_path, int(100_000 * options.scale))
    few_records = records[: int(5000 * options.scale)]
    return {
        "a list": LabelerCase(records),
        "a pandas frame": LabelerCase(records, container="pandas"),
        "a Polars frame": LabelerCase(records, container="polars"),
        "one utterance a call": LabelerCase(few_records, call_size=1),
        "16 utterances a call": LabelerCase(records[: len(records) // 5], call_size=16),
        "one conversation": LabelerCase([each | {"conversation_id": "hot", "end": False} for each in few_records]),
        "a conversation for each utterance": LabelerCase([r | {"conversation_id": i} for i, r in enumerate(records)]),
        "one word each": LabelerCase([each | {"text": each["text"].partition(" ")[0]} for each in records]),
        "a new word in each": LabelerCase([r | {"text": f"{r['text']} x{i}"} for i, r in enumerate(records)]),
        "256 tokens each": LabelerCase([each | {"text": f"{each['text']} " * 40} for each in few_records]),
        **{
            "/".join(Path(path).parts[-2:]): LabelerCase(generate_traffic(path, len(records)))
            for path in options.extra_inputs
        },
        **{Path(model).name: LabelerCase(few_records, model) for model in options.extra_models},
    }


def time_labeler(case, checkout):
    """Return the CPU microseconds for each record of `case`, in a new process."""
    command = [
        sys.executable,
        Path(__file__).with_name("labeler_process.py"),
        case.model,
        str(case.call_size),
        case.container,
    ]
    variables = os.environ | {"PYTHONPATH": build_python_path(checkout)}
    return float(subprocess.check_output(command, input=encode_json(case.records), env=variables))


def measure_labeler(options):
    rows = []
    for name, case in list_labeler_cases(options).items():
        if options.is_selected(name):
            repeats = [
                [time_labeler(case, checkout) for checkout in options.checkouts.values()]
                for _ in range(options.repeat_count)
            ]
            rows.append([name, *(format_range(costs, 1) for costs in zip(*repeats, strict=True))])
    yield format_table("`Labeler`, in µs an utterance", ["", *options.checkouts], rows)
