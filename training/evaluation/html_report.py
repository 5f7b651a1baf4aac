"""The output of `evaluate --report`: one HTML page with no scripts or external resources."""

from collections import Counter
from pathlib import Path

import jinja2
from msgspec import Struct

from training.data.corpus import NO_TOPIC_NAME, Corpus, Turn
from training.evaluation.metrics import HIGH_CONFIDENCE, CalibrationBin, compute_calibration_bins
from training.evaluation.report import EvaluationReport, QuotedTurn
from training.evaluation.scoring import AlignedPredictions, LabelNames
from training.evaluation.summary import ModelEvaluation, quote_turn_with_context

MAX_CONFUSION_MATRIX_LABELS = 16
MAX_MISCLASSIFICATIONS = 20
MAX_MISCLASSIFICATIONS_PER_PAIR = 2  # so that one frequent (gold, predicted) pair does not fill the list
MAX_TIMELINES = 20
MAX_TIMELINE_TURNS = 60
NO_TOPIC_COLOR = "#e4e8ee"


class Timelines(Struct, frozen=True, kw_only=True):
    """The per-turn topics of a sample of conversations."""

    topics_by_source: dict[str, LabelNames]  # keyed by row heading; each value covers the whole corpus
    turn_ranges: list[range]  # one per sampled conversation
    turns: list[Turn]
    colors: dict[str | None, str]


class Misclassification(Struct, frozen=True, kw_only=True):
    """An incorrect prediction. `context` ends with the misclassified turn."""

    gold: str
    predicted: str
    confidence: float
    context: list[QuotedTurn]


class ErrorAnalysis(Struct, frozen=True, kw_only=True):
    """The confusion matrix, reliability diagram and most confident errors of one task."""

    gold_counts: dict[str, int]  # the labels of the confusion matrix, most frequent first
    confusion_counts: Counter[tuple[str, str]]  # keyed by (gold, predicted)
    calibration_bins: list[CalibrationBin]
    misclassifications: list[Misclassification]


def render_html_report(report: EvaluationReport, evaluation: ModelEvaluation, baseline: ModelEvaluation | None) -> str:
    """Render `report`, with timelines and error analysis from the evaluations that it was built from."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["thousands"] = "{:,}".format
    act_runner = evaluation.model.acts
    return environment.get_template("report.html").render(
        report=report,
        high_confidence=HIGH_CONFIDENCE,
        label_names_by_task={"acts": act_runner.info.label_names if act_runner else {}, "topics": {}},
        error_analyses={
            task: _analyze_errors(evaluation.corpus, aligned)
            for task, aligned in evaluation.aligned_predictions.items()
        },
        timelines=_build_timelines(evaluation, baseline) if "topics" in evaluation.predictions else None,
    )


def _build_timelines(evaluation: ModelEvaluation, baseline: ModelEvaluation | None) -> Timelines:
    corpus = evaluation.corpus
    topics_by_source = {"model": evaluation.predictions["topics"], "rule": evaluation.rule_predictions}
    if baseline and "topics" in baseline.predictions:
        topics_by_source["against"] = baseline.predictions["topics"]
    aligned = evaluation.aligned_predictions.get("topics")
    if aligned:
        gold_by_turn = dict(zip(aligned.turn_indices, aligned.gold, strict=True))
        topics_by_source["gold"] = [gold_by_turn.get(turn_index) for turn_index in range(len(corpus.turns))]
    stride = max(1, len(corpus.conversations) // MAX_TIMELINES)
    turn_ranges = [
        range(corpus.offsets[index], corpus.offsets[index + 1])[:MAX_TIMELINE_TURNS]
        for index in range(0, len(corpus.conversations), stride)[:MAX_TIMELINES]
    ]
    displayed_topics = {
        topics[turn_index]
        for topics in topics_by_source.values()
        for turn_range in turn_ranges
        for turn_index in turn_range
    }
    return Timelines(
        topics_by_source=topics_by_source,
        turn_ranges=turn_ranges,
        turns=corpus.turns,
        colors=_assign_colors(sorted(filter(None, displayed_topics))),
    )


def _assign_colors(topics: list[str]) -> dict[str | None, str]:
    """Space hues evenly, and alternate lightness so that adjacent hues are distinguishable."""
    colors: dict[str | None, str] = {}
    for index, topic in enumerate(topics):
        hue = 360 * index // len(topics)
        lightness = 68 if index % 2 else 42
        colors[topic] = f"hsl({hue} 65% {lightness}%)"
    colors[None] = NO_TOPIC_COLOR
    return colors


def _analyze_errors(corpus: Corpus, aligned: AlignedPredictions) -> ErrorAnalysis:
    gold = [label or NO_TOPIC_NAME for label in aligned.gold]
    predicted = [label or NO_TOPIC_NAME for label in aligned.predicted]
    confidences = aligned.confidences or []
    error_indices = [index for index, is_correct in enumerate(aligned.correct) if not is_correct]
    pair_counts: Counter[tuple[str, str]] = Counter()
    misclassifications: list[Misclassification] = []
    for index in sorted(error_indices, key=lambda index: -confidences[index]):
        pair = (gold[index], predicted[index])
        pair_counts[pair] += 1
        if pair_counts[pair] <= MAX_MISCLASSIFICATIONS_PER_PAIR and len(misclassifications) < MAX_MISCLASSIFICATIONS:
            misclassifications.append(
                Misclassification(
                    gold=gold[index],
                    predicted=predicted[index],
                    confidence=confidences[index],
                    context=quote_turn_with_context(corpus, aligned.turn_indices[index]),
                )
            )
    return ErrorAnalysis(
        gold_counts=dict(Counter(gold).most_common(MAX_CONFUSION_MATRIX_LABELS)),
        confusion_counts=Counter(zip(gold, predicted, strict=True)),
        calibration_bins=compute_calibration_bins(aligned.correct, confidences),
        misclassifications=misclassifications,
    )
