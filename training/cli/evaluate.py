"""The `turnstream-train evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from training.cli.common import INPUT_PATH, OUTPUT_FILE, add_input_options, get_registry_url

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper
    from training.evaluation.review_sample import SampleMethod

REGRESSION_EXIT_CODE = 3


@click.command("evaluate")
@click.option("--model", "model_name", required=True, help="A bundle directory, a starter or a registry version.")
@click.option(
    "--data",
    "data_path",
    type=INPUT_PATH,
    required=True,
    help="Transcripts, with or without gold `act` and `topic` fields.",
)
@click.option("--against", "baseline_name", help="A baseline model to compare with.")
@click.option(
    "--max-change",
    type=click.FloatRange(0, 1),
    default=1.0,
    help="Fail if a larger fraction of labels differs from the baseline's.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--report", "report_path", type=OUTPUT_FILE, help="Also write one self-contained HTML page.")
@click.option(
    "--sample", "sample_path", type=OUTPUT_FILE, help="Also write a CSV of topics to correct in a spreadsheet."
)
@click.option(
    "--sample-size", type=click.IntRange(1), default=30, show_default=True, help="Number of conversations in --sample."
)
@click.option(
    "--sample-method",
    type=click.Choice(["informative", "random"]),
    default="informative",
    show_default=True,
    help="An informative sample improves the model most. A random one measures its accuracy.",
)
@add_input_options
def evaluate_model(
    model_name: str,
    data_path: str,
    mapper: RecordMapper | None,
    encoding: str | None,
    baseline_name: str | None,
    max_change: float,
    as_json: bool,
    report_path: Path | None,
    sample_path: Path | None,
    sample_size: int,
    sample_method: SampleMethod,
) -> None:
    """Summarize a model's labels for transcripts, and score them against any gold labels.

    With --against, the exit code is 3 if the model is significantly worse than the baseline or the keyword rule, or
    exceeds --max-change.
    """
    from training.evaluation.json_report import encode_json_report
    from training.evaluation.text_report import format_text_report
    from training.evaluation.workflow import find_regressions, run_evaluation, write_html_report, write_review_sample

    result = run_evaluation(
        model_name=model_name,
        data_path=data_path,
        mapper=mapper,
        encoding=encoding,
        baseline_name=baseline_name,
        registry_url=get_registry_url(),
        report_path=report_path,
        sample_path=sample_path,
    )
    click.echo(encode_json_report(result.report) if as_json else format_text_report(result.report))
    if report_path:
        write_html_report(result, report_path)
    if sample_path:
        write_review_sample(result, sample_path, sample_size, sample_method)
    regressions = find_regressions(result, max_change)
    if regressions:
        click.echo("\n".join(regressions), err=True)
        raise SystemExit(REGRESSION_EXIT_CODE)
