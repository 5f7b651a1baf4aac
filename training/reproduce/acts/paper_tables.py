"""Tables 2 to 7 and figure 3 of Tran et al. (2017)."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from training.acts.variants import PAPER_VARIANTS
from training.evaluation.metrics import compute_mcnemar_p_value
from training.reproduce.acts import published
from training.reproduce.acts.experiments import FULL_MODEL, SPLITS, VariantResult, run_baseline, run_variant
from training.reproduce.corpora import find_corpora
from training.reproduce.markdown import format_percent, format_table, format_with_published
from training.reproduce.runner import Experiment, ExperimentRunner

type VariantResults = dict[str, VariantResult]


def build_tables(root: Path, runner: ExperimentRunner) -> Iterator[str]:
    """Run the paper's experiments on the corpora in `root`, and yield Markdown sections."""
    directories = find_corpora(root, published.VARIANT_SCORES)
    results = {
        corpus: runner.run_all({name: Experiment(run_variant, directory, {"variant": name}) for name in PAPER_VARIANTS})
        for corpus, directory in directories.items()
    }
    yield "Accuracy is in percent, and the paper's figures are in brackets. p is McNemar's test against HA-RNN.\n"
    for corpus, directory in directories.items():
        names = published.BASELINE_ACCURACIES[corpus]
        baselines = runner.run_all({name: Experiment(run_baseline, directory, {"baseline": name}) for name in names})
        yield _format_baseline_table(corpus, baselines, results[corpus][FULL_MODEL])
    for corpus, variants in results.items():
        yield _format_variant_table(corpus, variants)
    yield _format_decoding_table(results)
    attention = results["maptask"][FULL_MODEL].attention if "maptask" in results else None
    if attention:
        yield _format_token_table(attention.top_tokens)
        _plot_attention(attention.examples, runner.output_directory / "attention.png")
        yield "## Figure 3: attention in MapTask\n\n![Attention over each token](attention.png)\n"


def _format_accuracy(accuracy: float, published_percent: float) -> str:
    return format_with_published(format_percent(accuracy), published_percent)


def _format_p_value(correct: list[bool], full_model: VariantResult) -> str:
    return f"{compute_mcnemar_p_value(correct, full_model.test_correct):.2g}"


def _format_baseline_table(corpus: str, baselines: dict[str, list[bool]], full_model: VariantResult) -> str:
    rows = [
        [name, format_with_published("not run", accuracy), ""]
        for name, accuracy in published.CITED_ACCURACIES[corpus].items()
    ]
    for name, correct in baselines.items():
        accuracy = _format_accuracy(fmean(correct), published.BASELINE_ACCURACIES[corpus][name])
        rows.append([name, accuracy, _format_p_value(correct, full_model)])
    published_accuracy = published.VARIANT_SCORES[corpus][FULL_MODEL].greedy_accuracy
    rows.append([FULL_MODEL, _format_accuracy(full_model.accuracy["test"], published_accuracy), ""])
    title = f"Table {published.BASELINE_TABLE_NUMBERS[corpus]}: {published.CORPUS_TITLES[corpus]}"
    return format_table(title, ["Model", "Accuracy", "p"], rows)


def _format_variant_table(corpus: str, variants: VariantResults) -> str:
    rows = []
    for name, result in variants.items():
        scores = published.VARIANT_SCORES[corpus][name]
        accuracies = map(_format_accuracy, [result.accuracy[split] for split in SPLITS], scores.accuracy, strict=True)
        losses = [f"{result.negative_log_likelihood[split]:.0f}" for split in SPLITS]
        loss_cells = map(format_with_published, losses, scores.negative_log_likelihood, strict=True)
        p_value = "" if name == FULL_MODEL else _format_p_value(result.test_correct, variants[FULL_MODEL])
        rows.append([name, *accuracies, *loss_cells, p_value])
    title = f"Table {published.VARIANT_TABLE_NUMBERS[corpus]}: variants on {published.CORPUS_TITLES[corpus]}"
    return format_table(title, ["Model", "Test", "Dev", "Train", "Test NLL", "Dev NLL", "Train NLL", "p"], rows)


def _format_decoding_table(results: dict[str, VariantResults]) -> str:
    header = ["Model"]
    rows = {name: [name] for name in PAPER_VARIANTS}
    for corpus, variants in results.items():
        header += [f"{published.CORPUS_TITLES[corpus]}, {decoding}" for decoding in ("oracle", "greedy")]
        for name, result in variants.items():
            scores = published.VARIANT_SCORES[corpus][name]
            rows[name].append(_format_accuracy(result.oracle_accuracy, scores.oracle_accuracy))
            rows[name].append(_format_accuracy(result.accuracy["test"], scores.greedy_accuracy))
    return format_table("Table 6: oracle and greedy decoding", header, rows.values())


def _format_token_table(top_tokens: dict[str, list[str]]) -> str:
    columns = [
        [format_with_published(*pair) for pair in zip_longest(top_tokens.get(act, []), tokens.split(), fillvalue="")]
        for act, tokens in published.TOP_TOKENS.items()
    ]
    title = "Table 7: the most attended tokens in MapTask"
    return format_table(title, list(published.TOP_TOKENS), zip(*columns, strict=True))


def _plot_attention(examples: dict[str, list[tuple[str, float]]], path: Path) -> None:
    figure = Figure((9, 0.4 * len(examples) + 0.4), layout="constrained")
    axes = figure.subplots()
    width = max(map(len, examples.values()))
    weights = [[weight for _, weight in row] + [0] * (width - len(row)) for row in examples.values()]
    image = axes.imshow(weights, "Oranges", vmax=1, aspect="auto")
    for y, row in enumerate(examples.values()):
        for x, (token, weight) in enumerate(row):
            color = "white" if weight > 0.6 else "black"
            axes.text(x, y, token, ha="center", va="center", color=color, parse_math=False)
    axes.set(xticks=[], yticks=range(len(examples)), yticklabels=list(examples))
    figure.colorbar(image)
    figure.savefig(path, dpi=80)
