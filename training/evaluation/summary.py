"""Building an EvaluationReport from a model's predictions."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import msgspec
import numpy as np

from models.bundles.bundle import Task
from models.inference.model import LoadedModel
from models.records.events import Label
from training.data.corpus import NO_TOPIC_NAME, Corpus
from training.data.keywords import KeywordMatches, apply_keyword_rule, match_keywords
from training.data.topic_list import Topic
from training.evaluation import metrics
from training.evaluation.findings import list_findings
from training.evaluation.report import (
    AccuracyComparison,
    BaselineComparison,
    Disagreement,
    EvaluationReport,
    QuotedTurn,
    TaskReport,
    TopicStatistics,
)
from training.evaluation.scoring import (
    AlignedPredictions,
    LabelNames,
    align_label_events,
    align_with_gold,
    extract_predictions,
    get_model_labels,
    label_corpus,
    round_score,
)
from training.evaluation.topic_statistics import compute_topic_statistics

MAX_DISAGREEMENTS = 12
CONTEXT_TURNS = 2  # quoted before the turn of interest
MAX_QUOTED_CHARACTERS = 400


@dataclass(frozen=True)
class ModelEvaluation:
    """The predictions of one model on one corpus, computed on first use."""

    model: LoadedModel
    corpus: Corpus

    @cached_property
    def label_events(self) -> list[Label]:
        """One label event per turn."""
        return label_corpus(self.model, self.corpus)

    @cached_property
    def predictions(self) -> dict[Task, LabelNames]:
        """The predicted label of each turn, for each task of the model."""
        return {task: extract_predictions(task, self.label_events) for task in get_model_labels(self.model)}

    @cached_property
    def aligned_predictions(self) -> dict[Task, AlignedPredictions]:
        """The predictions paired with gold labels, for each task that has them."""
        return align_label_events(self.model, self.corpus, self.label_events)

    @cached_property
    def keyword_matches(self) -> KeywordMatches:
        """The occurrences of the keywords that the model was trained with."""
        keywords_by_topic = self.model.topics.info.keywords if self.model.topics else {}
        return match_keywords([Topic(name, keywords) for name, keywords in keywords_by_topic.items()], self.corpus)

    @cached_property
    def rule_predictions(self) -> LabelNames:
        """The keyword rule's topic for each turn."""
        label_names = [*(topic.name for topic in self.keyword_matches.topics), None]
        return [label_names[label] for label in apply_keyword_rule(self.keyword_matches)]

    @cached_property
    def topic_statistics(self) -> TopicStatistics:
        """The null rates, topic changes and keyword agreement of the topic model."""
        segments = [event["segment"] or 0 for event in self.label_events]
        aligned = self.aligned_predictions.get("topics")
        assert self.model.topics
        ambiguous_keywords = self.model.topics.info.ambiguous_keywords or {}
        return compute_topic_statistics(
            self.keyword_matches, ambiguous_keywords, self.predictions["topics"], segments, aligned
        )


def build_report(evaluation: ModelEvaluation, baseline: ModelEvaluation | None = None) -> EvaluationReport:
    """Summarize `evaluation`, and compare it with a `baseline` on the same corpus."""
    corpus = evaluation.corpus
    return EvaluationReport(
        model_version=evaluation.model.version,
        corpus_name=corpus.name,
        conversation_count=len(corpus.conversations),
        utterance_count=len(corpus.turns),
        tasks={task: build_task_report(task, evaluation, baseline) for task in evaluation.predictions},
    )


def quote_turn_with_context(corpus: Corpus, turn_index: int) -> list[QuotedTurn]:
    """Return the turn at `turn_index`, after up to CONTEXT_TURNS earlier turns of its conversation."""
    conversation_start = corpus.offsets[np.searchsorted(corpus.offsets, turn_index, "right") - 1]
    turns = corpus.turns[max(turn_index - CONTEXT_TURNS, conversation_start) : turn_index + 1]
    return [QuotedTurn(speaker=turn.speaker, text=turn.text[:MAX_QUOTED_CHARACTERS]) for turn in turns]


def build_task_report(task: Task, evaluation: ModelEvaluation, baseline: ModelEvaluation | None = None) -> TaskReport:
    """Summarize and diagnose the predictions for `task`."""
    predictions = evaluation.predictions[task]
    aligned = evaluation.aligned_predictions.get(task)
    known_labels = get_model_labels(evaluation.model)[task]
    topic_statistics = None
    rule_comparison = None
    model_comparison = None
    if task == "topics":
        topic_statistics = evaluation.topic_statistics
        rule_comparison = _compare_with_baseline(task, evaluation, evaluation.rule_predictions, known_labels)
    if baseline and task in baseline.predictions:
        # Both models are scored on the union of their labels, so that removing a topic cannot raise accuracy.
        all_labels = [*known_labels, *get_model_labels(baseline.model)[task]]
        model_comparison = _compare_with_baseline(
            task, evaluation, baseline.predictions[task], all_labels, baseline.model.version
        )
    report = TaskReport(
        label_shares={
            label or NO_TOPIC_NAME: round_score(count / len(predictions))
            for label, count in Counter(predictions).most_common()
        },
        scores=aligned.compute_scores() if aligned else None,
        label_scores=_compute_rounded_label_scores(aligned) if aligned else {},
        topic_statistics=topic_statistics,
        rule_comparison=rule_comparison,
        model_comparison=model_comparison,
    )
    findings = list_findings(task, report, known_labels, len(evaluation.corpus.conversations))
    return msgspec.structs.replace(report, findings=findings)


def _compute_rounded_label_scores(aligned: AlignedPredictions) -> dict[str, metrics.LabelScores]:
    return {
        label or NO_TOPIC_NAME: metrics.LabelScores(
            support=scores.support,
            precision=round_score(scores.precision),
            recall=round_score(scores.recall),
            f1=round_score(scores.f1),
        )
        for label, scores in metrics.compute_label_scores(aligned.gold, aligned.predicted).items()
    }


def _compare_with_baseline(
    task: Task,
    evaluation: ModelEvaluation,
    baseline_predictions: LabelNames,
    known_labels: LabelNames,
    baseline_version: str | None = None,
) -> BaselineComparison:
    corpus = evaluation.corpus
    predictions = evaluation.predictions[task]
    pair_counts: Counter[tuple[str, str]] = Counter()
    first_turn_indices: dict[tuple[str, str], int] = {}
    for turn_index, (prediction, baseline_prediction) in enumerate(zip(predictions, baseline_predictions, strict=True)):
        model_label = prediction or NO_TOPIC_NAME
        baseline_label = baseline_prediction or NO_TOPIC_NAME
        if model_label != baseline_label:
            pair_counts[model_label, baseline_label] += 1
            first_turn_indices.setdefault((model_label, baseline_label), turn_index)
    aligned = align_with_gold(task, corpus, known_labels, predictions)
    baseline_aligned = align_with_gold(task, corpus, known_labels, baseline_predictions)
    return BaselineComparison(
        model_version=baseline_version,
        accuracy=_compare_accuracy(aligned, baseline_aligned) if aligned and baseline_aligned else None,
        disagreement_rate=round_score(pair_counts.total() / len(predictions)),
        disagreements=[
            Disagreement(
                model_label=model_label,
                baseline_label=baseline_label,
                utterance_count=count,
                example=quote_turn_with_context(corpus, first_turn_indices[model_label, baseline_label]),
            )
            for (model_label, baseline_label), count in pair_counts.most_common(MAX_DISAGREEMENTS)
        ],
    )


def _compare_accuracy(aligned: AlignedPredictions, baseline_aligned: AlignedPredictions) -> AccuracyComparison:
    return AccuracyComparison(
        baseline_scores=baseline_aligned.compute_scores(),
        accuracy_gain=round_score(fmean(aligned.correct) - fmean(baseline_aligned.correct)),
        mcnemar_p_value=metrics.compute_mcnemar_p_value(aligned.correct, baseline_aligned.correct),
    )
