"""The individual experiments behind the act tables."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np

from models.bundles.starters import load_starter
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.records.utterance import Utterance
from training.acts.distillation import train_with_unlabelled
from training.acts.labels import encode_gold_acts
from training.acts.options import ActTrainingOptions
from training.acts.paper import compute_negative_log_likelihood
from training.acts.train import train_act_model
from training.data.augmentation import strip_case_and_punctuation
from training.data.batching import EncodedCorpus
from training.data.corpus import Corpus, Turn, read_corpus
from training.data.static_embeddings import ENGLISH_EMBEDDINGS, load_embeddings
from training.evaluation.scoring import score_model
from training.export.bundle_writer import build_bundle
from training.optimization.device import select_device
from training.optimization.forward import predict_corpus
from training.reproduce.acts import baselines
from training.reproduce.corpora import find_split

SPLITS = ("test", "dev", "train")
FULL_MODEL = "HA-RNN"
BASELINES: dict[str, Callable[[Corpus, Corpus], list[str]]] = {
    "HMM": baselines.predict_with_hmm,
    "Random forest": partial(baselines.predict_with_forest, use_previous_act=False),
    "Random forest + prev DA": partial(baselines.predict_with_forest, use_previous_act=True),
}
MIN_TOKEN_OCCURRENCES = 5
MAX_TURNS_PER_CONVERSATION = 25
UNLABELLED_TURN_COUNT = 20_000


class AttentionSummary(msgspec.Struct, kw_only=True):
    """For each act, its most attended tokens and one utterance's attention weights."""

    top_tokens: dict[str, list[str]]
    examples: dict[str, list[tuple[str, float]]]


class VariantResult(msgspec.Struct, kw_only=True):
    """The scores of one variant of the paper's model. The dicts are keyed by split."""

    accuracy: dict[str, float]
    negative_log_likelihood: dict[str, float]
    oracle_accuracy: float
    test_correct: list[bool]
    attention: AttentionSummary | None


class PresetResult(msgspec.Struct, kw_only=True):
    """The scores and the training cost of one preset. `accuracy` is keyed by evaluation set."""

    accuracy: dict[str, float]
    calibration_error: float
    cpu_seconds: float
    device_type: str


def run_variant(directory: Path, variant: str) -> VariantResult:
    """Train and score one variant of the paper's model."""
    splits = _read_splits(directory)
    trained = train_act_model(splits["train"], splits["dev"], ActTrainingOptions(preset="paper", variant=variant))
    network = trained.network
    labels = list(map(str, trained.info.labels))
    encoded = {split: EncodedCorpus(corpus, trained.build_tokenizer(), []) for split, corpus in splits.items()}
    gold = {split: encode_gold_acts(corpus, labels) for split, corpus in splits.items()}
    correct = {split: (predict_corpus(network, encoded[split]).argmax(-1) == gold[split]).tolist() for split in SPLITS}
    oracle_correct = predict_corpus(network, encoded["test"], gold["test"]).argmax(-1) == gold["test"]
    attention = None
    if variant == FULL_MODEL:
        attention = _summarize_attention(LoadedModel(build_bundle(trained)), splits["test"])
    return VariantResult(
        accuracy={split: fmean(correct[split]) for split in SPLITS},
        negative_log_likelihood={
            split: compute_negative_log_likelihood(network, encoded[split], gold[split]) for split in SPLITS
        },
        oracle_accuracy=fmean(oracle_correct.tolist()),
        test_correct=correct["test"],
        attention=attention,
    )


def run_baseline(directory: Path, baseline: str) -> list[bool]:
    """Return whether `baseline` labels each test turn correctly."""
    splits = _read_splits(directory)
    predictions = BASELINES[baseline](splits["train"], splits["test"])
    return [act == turn.act for act, turn in zip(predictions, splits["test"].turns, strict=True)]


def run_preset(directory: Path, preset: str, seed: int, strip_text: bool) -> PresetResult:
    """Train `preset`, and score it on the dev set, the test set and perturbed copies of the test set."""
    splits = _read_splits(directory)
    if strip_text:
        splits = {split: strip_case_and_punctuation(corpus) for split, corpus in splits.items()}
    start_time = time.process_time()
    trained = train_act_model(splits["train"], splits["dev"], ActTrainingOptions(preset=preset, seed=seed))
    model = LoadedModel(build_bundle(trained))
    cpu_seconds = time.process_time() - start_time
    test = splits["test"]
    evaluation_sets = {
        "test": test,
        "dev": splits["dev"],
        "renamed": _replace_speakers(test, lambda speaker: f"new {speaker}"),
        "anonymous": _replace_speakers(test, lambda _: None),
        "stripped": strip_case_and_punctuation(test),
    }
    scores = {name: score_model(model, corpus)["acts"] for name, corpus in evaluation_sets.items()}
    return PresetResult(
        accuracy={name: set_scores.accuracy for name, set_scores in scores.items()},
        calibration_error=scores["test"].calibration_error or 0.0,
        cpu_seconds=cpu_seconds,
        device_type=select_device().type,
    )


def run_few_labels(directory: Path, label_count: int, parent: str | None, use_unlabelled: bool, seed: int) -> float:
    """Return the test accuracy after training on the first turns of random conversations, with no dev set."""
    splits = _read_splits(directory)
    labelled, unlabelled = sample_labelled_turns(splits["train"], label_count, seed)
    options = ActTrainingOptions(parent=load_starter(parent) if parent else None, seed=seed)
    if use_unlabelled:
        trained = train_with_unlabelled(labelled, unlabelled, None, load_embeddings(ENGLISH_EMBEDDINGS), options)
    else:
        trained = train_act_model(labelled, None, options)
    return score_model(LoadedModel(build_bundle(trained)), splits["test"])["acts"].accuracy


def sample_labelled_turns(corpus: Corpus, label_count: int, seed: int) -> tuple[Corpus, Corpus]:
    """Return `label_count` first turns of random conversations, and other conversations without their labels."""
    labelled: list[Sequence[Turn]] = []
    unlabelled: list[Sequence[Turn]] = []
    remaining_count = label_count
    unlabelled_count = 0
    for index in np.random.default_rng(seed).permutation(len(corpus.conversations)).tolist():
        turns = corpus.conversations[index]
        if remaining_count:
            labelled.append(turns[: min(MAX_TURNS_PER_CONVERSATION, remaining_count)])
            remaining_count -= len(labelled[-1])
        elif unlabelled_count < UNLABELLED_TURN_COUNT:
            unlabelled.append([replace(turn, act=None) for turn in turns])
            unlabelled_count += len(turns)
    return Corpus(corpus.name, labelled), Corpus(corpus.name, unlabelled)


def _read_splits(directory: Path) -> dict[str, Corpus]:
    return {split: read_corpus(find_split(directory, split), ["act"]) for split in SPLITS}


def _replace_speakers(corpus: Corpus, rename: Callable[[str | None], str | None]) -> Corpus:
    conversations = [[Turn(t.text, rename(t.speaker), t.act) for t in turns] for turns in corpus.conversations]
    return Corpus(corpus.name, conversations)


def _summarize_attention(model: LoadedModel, corpus: Corpus) -> AttentionSummary:
    """Use the served model, so that the weights are those that `label --explain` shows."""
    utterances = [
        Utterance("", str(index), turn.text, turn.speaker)
        for index, turns in enumerate(corpus.conversations)
        for turn in turns
    ]
    [result] = label_batches([UtteranceBatch(utterances, {})], model, explain=True)
    weights: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    summary = AttentionSummary(top_tokens={}, examples={})
    for turn, label in zip(corpus.turns, filter(None, result.labels), strict=True):
        for token, weight in label["attention"][1:-1]:
            weights[str(turn.act)][token].append(weight)
        if label["act"] == turn.act and 5 <= len(label["attention"]) <= 9:
            summary.examples.setdefault(str(turn.act), label["attention"])
    for act, by_token in weights.items():
        means = {token: fmean(values) for token, values in by_token.items() if len(values) >= MIN_TOKEN_OCCURRENCES}
        summary.top_tokens[act] = sorted(means, key=means.__getitem__, reverse=True)[:10]
    return summary
