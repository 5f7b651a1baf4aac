"""Labelling a corpus with the serving engine, and scoring the predictions against gold labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, groupby
from statistics import fmean

import msgspec
from tqdm import tqdm

from models.bundles.bundle import Task
from models.inference.engine import BATCH_SIZE, UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.records.events import Label
from models.records.utterance import Utterance
from training.data.corpus import Corpus
from training.evaluation import metrics

type LabelNames = Sequence[str | None]  # None is no topic

GOLD_FIELDS: dict[Task, str] = {"acts": "act", "topics": "topic"}
SCORE_DECIMALS = 4


class Scores(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The scores of one task. The first three optional ones require confidences; the others apply to topics only."""

    utterance_count: int = msgspec.field(name="utterances")
    accuracy: float
    accuracy_low: float
    accuracy_high: float
    macro_f1: float
    calibration_error: float | None = None
    confident_share: float | None = None  # of the labels, at HIGH_CONFIDENCE or more
    confident_accuracy: float | None = None  # of those labels
    window_diff: float | None = None
    pk: float | None = None
    mae: float | None = None

    def to_dict(self) -> dict[str, float]:
        """Return the scores that are not None, under the keys of model cards and `evaluate --json`."""
        return msgspec.to_builtins(self)


@dataclass(frozen=True, kw_only=True)
class AlignedPredictions:
    """Parallel lists over the turns that have a gold label for `task`."""

    task: Task
    turn_indices: list[int]
    conversation_indices: list[int]
    gold: list[str | None]
    predicted: list[str | None]
    confidences: list[float] | None = None

    @cached_property
    def correct(self) -> list[bool]:
        """Whether each prediction equals its gold label."""
        return [gold == predicted for gold, predicted in zip(self.gold, self.predicted, strict=True)]

    def compute_scores(self) -> Scores:
        """Return the scores, rounded to SCORE_DECIMALS."""
        interval = metrics.compute_accuracy_interval(self.correct, self.conversation_indices)
        label_scores = metrics.compute_label_scores(self.gold, self.predicted)
        values = {
            "accuracy": fmean(self.correct),
            "accuracy_low": interval.low,
            "accuracy_high": interval.high,
            "macro_f1": fmean(scores.f1 for scores in label_scores.values()),
        }
        if self.confidences:
            values["calibration_error"] = metrics.compute_calibration_error(self.correct, self.confidences)
            is_confident = [confidence >= metrics.HIGH_CONFIDENCE for confidence in self.confidences]
            values["confident_share"] = fmean(is_confident)
            if any(is_confident):
                values["confident_accuracy"] = fmean(compress(self.correct, is_confident))
        if self.task == "topics":
            segmentation = metrics.compute_segmentation_scores(
                self._split_by_conversation(self.gold), self._split_by_conversation(self.predicted)
            )
            values |= msgspec.structs.asdict(segmentation)
        return Scores(utterance_count=len(self.gold), **{name: round_score(value) for name, value in values.items()})

    def group_gold_labels(self) -> dict[int, LabelNames]:
        """Return the gold labels by conversation index."""
        return dict(zip(dict.fromkeys(self.conversation_indices), self._split_by_conversation(self.gold), strict=True))

    def _split_by_conversation(self, labels: LabelNames) -> list[LabelNames]:
        groups = groupby(range(len(labels)), self.conversation_indices.__getitem__)
        return [[labels[index] for index in indices] for _, indices in groups]


def round_score(value: float) -> float:
    """Round `value` to the precision of reports and model cards."""
    return round(float(value), SCORE_DECIMALS)


def label_corpus(model: LoadedModel, corpus: Corpus) -> list[Label]:
    """Return one label event per turn of `corpus`."""
    utterances = [
        Utterance("", str(conversation_index), turn.text, turn.speaker)
        for conversation_index, turns in enumerate(corpus.conversations)
        for turn in turns
    ]
    label_events: list[Label] = []
    states: dict[str, bytes] = {}
    with tqdm(desc="labelling", total=len(utterances), unit=" utterances", disable=None, leave=False) as progress_bar:
        for start in range(0, len(utterances), BATCH_SIZE):
            [result] = label_batches([UtteranceBatch(utterances[start : start + BATCH_SIZE], states)], model)
            states = result.states
            label_events += filter(None, result.labels)
            progress_bar.update(len(result.labels))
    return label_events


def get_model_labels(model: LoadedModel) -> dict[Task, LabelNames]:
    """Return the label set of each task that `model` has."""
    labels: dict[Task, LabelNames] = {}
    if model.acts:
        labels["acts"] = model.acts.info.labels
    if model.topics:
        labels["topics"] = model.topics.info.labels
    return labels


def extract_predictions(task: Task, label_events: Sequence[Label]) -> LabelNames:
    """Return each event's predicted label for `task`."""
    return [event["act"] if task == "acts" else event["topic"] for event in label_events]


def _extract_confidences(task: Task, label_events: Sequence[Label]) -> list[float]:
    return [(event["act_confidence"] if task == "acts" else event["topic_confidence"]) or 0 for event in label_events]


def align_with_gold(
    task: Task,
    corpus: Corpus,
    known_labels: LabelNames,
    predictions: LabelNames,
    confidences: Sequence[float] | None = None,
) -> AlignedPredictions | None:
    """Pair per-turn `predictions` with the gold labels of `corpus`, or return None if it has none.

    Gold labels match `known_labels` exactly or else case-insensitively. An unknown gold topic becomes no topic.
    """
    raw_gold = [getattr(turn, GOLD_FIELDS[task]) for turn in corpus.turns]
    turn_indices = [index for index, label in enumerate(raw_gold) if label is not None]
    if not turn_indices:
        return None
    canonical_labels = {label.casefold(): label for label in known_labels if label}
    canonical_labels |= {label: label for label in known_labels if label}

    def normalize_label(label: str) -> str | None:
        fallback = label if task == "acts" else None
        return canonical_labels.get(label) or canonical_labels.get(label.casefold(), fallback)

    return AlignedPredictions(
        task=task,
        turn_indices=turn_indices,
        conversation_indices=corpus.conversation_indices[turn_indices].tolist(),
        gold=[normalize_label(raw_gold[index]) for index in turn_indices],
        predicted=[predictions[index] for index in turn_indices],
        confidences=[confidences[index] for index in turn_indices] if confidences else None,
    )


def align_label_events(
    model: LoadedModel, corpus: Corpus, label_events: Sequence[Label]
) -> dict[Task, AlignedPredictions]:
    """Align `label_events` with gold labels, for each task of `model` that has gold labels in `corpus`."""
    aligned_by_task: dict[Task, AlignedPredictions] = {}
    for task, known_labels in get_model_labels(model).items():
        predictions = extract_predictions(task, label_events)
        aligned = align_with_gold(task, corpus, known_labels, predictions, _extract_confidences(task, label_events))
        if aligned:
            aligned_by_task[task] = aligned
    return aligned_by_task


def score_model(model: LoadedModel, corpus: Corpus) -> dict[Task, Scores]:
    """Label `corpus` and return the scores of each task of `model` that has gold labels."""
    aligned_by_task = align_label_events(model, corpus, label_corpus(model, corpus))
    return {task: aligned.compute_scores() for task, aligned in aligned_by_task.items()}
