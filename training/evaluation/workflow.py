"""The steps of `turnstream-train evaluate`: evaluate, write the output files, and check for regressions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from models.bundles.resolver import resolve_bundle
from models.errors import TurnstreamError
from models.inference.model import LoadedModel
from models.io.atomic import check_output_is_not_input, open_atomic
from models.mapping.mapper import RecordMapper
from training.data.corpus import read_corpus
from training.evaluation.html_report import render_html_report
from training.evaluation.report import EvaluationReport
from training.evaluation.review_sample import SampleMethod, encode_review_sample, select_conversations
from training.evaluation.scoring import GOLD_FIELDS
from training.evaluation.summary import ModelEvaluation, build_report


@dataclass(frozen=True)
class EvaluationResult:
    """A report and the predictions that it was built from."""

    report: EvaluationReport
    evaluation: ModelEvaluation
    baseline: ModelEvaluation | None


def run_evaluation(
    *,
    model_name: str,
    data_path: str,
    mapper: RecordMapper | None = None,
    encoding: str | None = None,
    baseline_name: str | None = None,
    registry_url: str | None = None,
    report_path: Path | None = None,
    sample_path: Path | None = None,
) -> EvaluationResult:
    """Evaluate the model `model_name`, and any baseline model, on the transcripts at `data_path`.

    Nothing is written. `report_path` and `sample_path` are only validated, before the transcripts are read.
    """
    check_output_is_not_input(report_path, data_path)
    model = LoadedModel(resolve_bundle(model_name, registry_url))
    baseline_model = LoadedModel(resolve_bundle(baseline_name, registry_url)) if baseline_name else None
    if sample_path and sample_path.exists():
        raise TurnstreamError(f"--sample {sample_path} exists and may hold corrections; choose another path")
    if sample_path and not model.topics:
        raise TurnstreamError(f"--sample requires a topic model, and --model {model_name} has no topic model")
    corpus = read_corpus(data_path, list(GOLD_FIELDS.values()), mapper, encoding)
    evaluation = ModelEvaluation(model, corpus)
    baseline = ModelEvaluation(baseline_model, corpus) if baseline_model else None
    return EvaluationResult(build_report(evaluation, baseline), evaluation, baseline)


def write_html_report(result: EvaluationResult, path: Path) -> None:
    """Write the HTML report to `path` atomically."""
    with open_atomic(path) as file:
        file.write(render_html_report(result.report, result.evaluation, result.baseline).encode())


def write_review_sample(result: EvaluationResult, path: Path, conversation_count: int, method: SampleMethod) -> None:
    """Write a CSV of `conversation_count` labelled conversations to `path` atomically."""
    rng = np.random.default_rng()  # unseeded, so that a second sample has other conversations
    conversation_indices = select_conversations(result.evaluation, conversation_count, method, rng)
    with open_atomic(path) as file:
        file.write(encode_review_sample(result.evaluation, conversation_indices))


def find_regressions(result: EvaluationResult, max_change: float) -> list[str]:
    """Return a message for each reason that the model should not replace the baseline.

    The reasons are a missing task, a significant accuracy loss against the baseline or the keyword rule, and a
    disagreement rate above `max_change`.
    """
    if not result.baseline:
        return []
    messages = [
        f"{task} are {-100 * comparison.accuracy.accuracy_gain:.1f} points worse than {comparison.baseline_name} "
        f"(McNemar's p is {comparison.accuracy.mcnemar_p_value:.2g})"
        for task, report in result.report.tasks.items()
        for comparison in report.comparisons
        if comparison.accuracy and comparison.accuracy.is_significant_loss
    ]
    for task in result.baseline.predictions:
        task_report = result.report.tasks.get(task)
        comparison = task_report.model_comparison if task_report else None
        if not comparison:
            messages.append(f"--model has no model for {task}; train with --base to copy it from another bundle")
            continue
        if comparison.disagreement_rate > max_change:
            messages.append(
                f"{comparison.disagreement_rate:.1%} of {task} would change, which is over --max-change {max_change:g}"
            )
    return messages
