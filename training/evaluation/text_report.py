"""The terminal output of `evaluate`."""

from collections.abc import Iterator

from models.bundles.bundle import Task
from models.io.escaping import escape_terminal_text
from training.evaluation.findings import join_names
from training.evaluation.metrics import HIGH_CONFIDENCE, LabelScores
from training.evaluation.report import BaselineComparison, EvaluationReport, Finding, TaskReport, TopicStatistics
from training.evaluation.scoring import Scores

MAX_PRINTED_KEYWORDS = 12
MAX_PRINTED_DISAGREEMENTS = 5
MAX_EXAMPLE_CHARACTERS = 70


def format_text_report(report: EvaluationReport) -> str:
    """Return `report` as text, with control characters escaped."""
    lines = [
        f"version {report.model_version} on {report.corpus_name}: "
        f"{report.conversation_count:,} conversations, {report.utterance_count:,} utterances"
    ]
    if report.findings:
        lines += ["", *format_findings(report.findings)]
    for task, task_report in report.tasks.items():
        lines += ["", *_format_task_report(task, task_report)]
    return "\n".join(map(escape_terminal_text, lines))


def format_findings(findings: list[Finding]) -> Iterator[str]:
    """Yield each finding's problem and fix."""
    for finding in findings:
        yield f"problem: {finding.problem}"
        yield f"    fix: {finding.fix}"


def _format_task_report(task: Task, report: TaskReport) -> Iterator[str]:
    if report.scores:
        yield from _format_scores(task, report.scores)
        yield from _format_label_scores(report.label_scores)
    else:
        yield f"{task}: no gold labels"
    yield "  shares: " + ", ".join(f"{label} {share:.1%}" for label, share in report.label_shares.items())
    if report.topic_statistics:
        yield from format_topic_statistics(report.topic_statistics)
    for comparison in report.comparisons:
        yield from _format_comparison(comparison)


def _format_scores(task: Task, scores: Scores) -> Iterator[str]:
    yield f"{task}: {_format_accuracy(scores)} on {scores.utterance_count:,} labelled utterances"
    yield f"  macro-F1 {scores.macro_f1:.1%}, calibration error {scores.calibration_error:.3f}"
    if scores.confident_share is not None:
        accuracy = "" if scores.confident_accuracy is None else f", with accuracy {scores.confident_accuracy:.1%}"
        yield f"  confidence {HIGH_CONFIDENCE} or more: {scores.confident_share:.1%} of labels{accuracy}"
    if scores.window_diff is not None:
        yield f"  WindowDiff {scores.window_diff:.3f}, Pk {scores.pk:.3f}, MAE {scores.mae:.2f}"


def _format_label_scores(label_scores: dict[str, LabelScores]) -> Iterator[str]:
    yield f"  {'':20} {'gold':>7} {'precision':>9} {'recall':>7} {'F1':>7}"
    for label, scores in label_scores.items():
        yield f"  {label:20} {scores.support:7,} {scores.precision:9.1%} {scores.recall:7.1%} {scores.f1:7.1%}"


def format_topic_statistics(statistics: TopicStatistics) -> Iterator[str]:
    """Yield the lines of `statistics`."""
    lengths = statistics.turns_per_segment
    yield (
        f"  no topic: {statistics.null_rate:.1%} of utterances; "
        f"{statistics.null_conversation_rate:.1%} of conversations never get one"
    )
    agreement = statistics.keyword_agreement
    if agreement:
        yield f"  agreement with unambiguous keywords: {agreement.rate:.1%} of {agreement.request_count:,} requests"
    if statistics.ambiguous_keywords:
        keywords = join_names(statistics.ambiguous_keywords, MAX_PRINTED_KEYWORDS)
        yield f"  ambiguous keywords, which do not decide a label alone: {keywords}"
    agreement = statistics.overall_keyword_agreement
    if agreement:
        yield f"  agreement with all keywords: {agreement.rate:.1%} of {agreement.request_count:,} requests"
    changes = f"  topic changes per conversation: {statistics.changes_per_conversation:.2f}"
    if statistics.gold_changes_per_conversation is not None:
        changes += f"; gold {statistics.gold_changes_per_conversation:.2f}"
        changes += f", spurious {statistics.spurious_changes_per_conversation:.2f}"
    yield changes
    yield (
        f"  {statistics.segment_count:,} segments, of {lengths.median:g} turns "
        f"(80% have {lengths.p10:g} to {lengths.p90:g})"
    )
    if statistics.unlisted_gold_topics:
        yield f"  gold topics that the model lacks, scored as no topic: {', '.join(statistics.unlisted_gold_topics)}"


def _format_comparison(comparison: BaselineComparison) -> Iterator[str]:
    heading = f"  {comparison.baseline_name} differs on {comparison.disagreement_rate:.1%}"
    accuracy = comparison.accuracy
    if accuracy:
        heading += f", with {_format_accuracy(accuracy.baseline_scores)}; McNemar's p is {accuracy.mcnemar_p_value:.2g}"
    yield heading
    for disagreement in comparison.disagreements[:MAX_PRINTED_DISAGREEMENTS]:
        example = disagreement.example[-1].text[:MAX_EXAMPLE_CHARACTERS]
        yield (
            f"    {disagreement.utterance_count:6,} {disagreement.model_label} "
            f'where it says {disagreement.baseline_label}: "{example}"'
        )


def _format_accuracy(scores: Scores) -> str:
    return f"accuracy {scores.accuracy:.1%} ({scores.accuracy_low:.1%} to {scores.accuracy_high:.1%})"
