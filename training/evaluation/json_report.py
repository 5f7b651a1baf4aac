"""The output of `evaluate --json`. It flattens the report's structs and omits the parts that are absent."""

import msgspec
import orjson

from training.evaluation.report import BaselineComparison, EvaluationReport, TaskReport


def encode_json_report(report: EvaluationReport) -> bytes:
    """Return `report` as one line of JSON."""
    header = {
        "model_version": report.model_version,
        "data": report.corpus_name,
        "conversations": report.conversation_count,
        "utterances": report.utterance_count,
    }
    tasks = {task: _flatten_task_report(task_report) for task, task_report in report.tasks.items()}
    return orjson.dumps(header | tasks, default=msgspec.to_builtins)


def _flatten_task_report(report: TaskReport) -> dict[str, object]:
    fields: dict[str, object] = {"shares": report.label_shares}
    if report.scores:
        fields |= report.scores.to_dict()
        fields["per_label"] = report.label_scores
    if report.topic_statistics:
        fields |= msgspec.to_builtins(report.topic_statistics)
    if report.rule_comparison:
        fields["rule"] = _flatten_comparison(report.rule_comparison)
    if report.model_comparison:
        fields["against"] = _flatten_comparison(report.model_comparison)
    fields["findings"] = report.findings
    return fields


def _flatten_comparison(comparison: BaselineComparison) -> dict[str, object]:
    fields: dict[str, object] = {}
    if comparison.model_version is not None:
        fields["model_version"] = comparison.model_version
    if comparison.accuracy:
        fields |= comparison.accuracy.baseline_scores.to_dict()
        fields["gain"] = comparison.accuracy.accuracy_gain
        fields["mcnemar_p"] = comparison.accuracy.mcnemar_p_value
    fields["differs"] = comparison.disagreement_rate
    fields["changes"] = comparison.disagreements
    return fields
