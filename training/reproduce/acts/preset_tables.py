"""The tables of our act presets and of fine-tuning."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from training.reproduce.acts.experiments import PresetResult, run_few_labels, run_preset
from training.reproduce.acts.published import CORPUS_TITLES
from training.reproduce.corpora import find_corpora
from training.reproduce.markdown import format_percent, format_table
from training.reproduce.runner import Experiment, ExperimentRunner

FEW_LABEL_COUNT = 500
ACCURACY_COLUMNS = {"dev": "Dev", "renamed": "New names", "anonymous": "No speakers", "stripped": "Plain text"}


def build_preset_table(root: Path, runner: ExperimentRunner, preset: str, seed_count: int) -> Iterator[str]:
    """Train `preset` on each corpus in `root`, and yield its table."""

    def build_row(title: str, directory: Path, strip_text: bool) -> list[str]:
        options = {"preset": preset, "strip_text": strip_text}
        experiments = {seed: Experiment(run_preset, directory, options | {"seed": seed}) for seed in range(seed_count)}
        return [title, *_format_preset_results(list(runner.run_all(experiments).values()))]

    directories = find_corpora(root, ["swda", "maptask", "mrda"] if preset == "default" else ["swda", "maptask"])
    rows = [build_row(CORPUS_TITLES[corpus], directory, strip_text=False) for corpus, directory in directories.items()]
    if preset == "default" and "swda" in directories:
        rows.append(build_row("Switchboard without case or punctuation", directories["swda"], strip_text=True))
    header = ["Corpus", "Test (each seed)", "Calibration error", *ACCURACY_COLUMNS.values(), "CPU seconds to train"]
    yield format_table(f"The `{preset}` preset", header, rows)


def build_fine_tuning_table(root: Path, runner: ExperimentRunner, seed_count: int) -> Iterator[str]:
    """Train on a few labels of each corpus in `root`, with and without a parent model, and yield the table."""
    rows = []
    for corpus, directory in find_corpora(root, ["maptask", "mrda", "sgd-acts"]).items():
        row = [CORPUS_TITLES[corpus]]
        for parent, use_unlabelled in ((None, False), ("switchboard", False), ("switchboard", True)):
            options = {"label_count": FEW_LABEL_COUNT, "parent": parent, "use_unlabelled": use_unlabelled}
            experiments = {
                seed: Experiment(run_few_labels, directory, options | {"seed": seed}) for seed in range(seed_count)
            }
            row.append(format_percent(fmean(runner.run_all(experiments).values())))
        rows.append(row)
    header = ["Corpus", "From scratch", "From `switchboard`", "And with `--unlabelled`"]
    yield format_table(f"Learning from {FEW_LABEL_COUNT} labels", header, rows)


def _format_preset_results(results: list[PresetResult]) -> list[str]:
    def format_mean_accuracy(evaluation_set: str) -> str:
        return format_percent(fmean(result.accuracy[evaluation_set] for result in results))

    each_seed = ", ".join(format_percent(result.accuracy["test"]) for result in results)
    cost = f"{fmean(result.cpu_seconds for result in results):.0f}"
    if results[0].device_type == "cuda":
        cost += " with a GPU"
    return [
        f"{format_mean_accuracy('test')} ({each_seed})",
        f"{fmean(result.calibration_error for result in results):.3f}",
        *map(format_mean_accuracy, ACCURACY_COLUMNS),
        cost,
    ]
