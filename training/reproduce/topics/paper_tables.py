"""The tables of Takanobu et al. (2018)."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from training.reproduce.corpora import find_corpora
from training.reproduce.markdown import format_percent, format_table
from training.reproduce.runner import Experiment, ExperimentRunner
from training.reproduce.topics.common import TopicScores, read_keyword_list
from training.reproduce.topics.paper_experiments import PaperResult, run_paper_method, run_unsupervised_baselines
from training.reproduce.topics.paper_plots import plot_convergence, plot_segments
from training.topics.paper.rewards import AUTHORS_REWARDS, DEFAULT_REWARDS, PRINTED_REWARDS
from training.topics.paper.train import DEFAULT_REFINEMENT, RefinementConfig

CORPUS_TITLES = {"multiwoz": "MultiWOZ", "sgd": "SGD", "crosswoz": "CrossWOZ", "abcd": "abcd"}
FULL_METHOD = "RL"
CONFIGS = {
    FULL_METHOD: DEFAULT_REFINEMENT,
    "The authors' weights": RefinementConfig(AUTHORS_REWARDS),
    "The printed rewards": RefinementConfig(PRINTED_REWARDS),
    "No keyword reward": RefinementConfig(replace(DEFAULT_REWARDS, keywords=0)),
    "No continuity reward": RefinementConfig(replace(DEFAULT_REWARDS, continuity=0)),
    "No separation reward": RefinementConfig(replace(DEFAULT_REWARDS, separation=0)),
    "No discount": RefinementConfig(discount=1),
    "No keyword head": RefinementConfig(keyword_loss_weight=0),
}
# As in the paper, the rewards are ablated on one corpus. Each departure from it is ablated on the corpus that needs it.
ABLATIONS_BY_CORPUS = {
    "multiwoz": [
        "The authors' weights",
        "The printed rewards",
        "No keyword reward",
        "No continuity reward",
        "No separation reward",
    ],
    "sgd": [],
    "crosswoz": ["No discount", "No keyword head"],
    "abcd": ["The authors' weights"],
}
KEYWORD_ABLATION_CORPUS = "multiwoz"
KEYWORD_COUNTS = (3, 9)
COMPARED_STAGES = ("Keyword rule", "NL", "NL+HLSTM", FULL_METHOD)
# The paper's accuracy, MAE and WindowDiff on its SmartPhone corpus.
PUBLISHED_SCORES = {
    "TextTiling": "- / 13.09 / .802",
    "TextTiling+Embedding": "- / 3.59 / .564",
    "TopicTiling": "27.6 / 3.30 / .522",
    "STM": "- / 4.37 / .505",
    "Twitter-LDA": "25.4 / - / -",
    "Keyword matching": "39.8 / - / -",
    "NL": "51.4 / - / -",
    "NL+HLSTM": "52.6 / 8.25 / .632",
    "Pre-trained policy": "",
    FULL_METHOD: "62.2 / 2.69 / .415",
    "Keyword rule": "",
}


def build_tables(
    root: Path, list_directory: Path, runner: ExperimentRunner, conversation_count: int | None
) -> Iterator[str]:
    """Run the paper's experiments on the corpora in `root`, and yield Markdown sections."""
    method_experiments = {}
    baseline_experiments = {}
    keyword_experiments = {}
    for corpus, directory in find_corpora(root, CORPUS_TITLES).items():
        title = CORPUS_TITLES[corpus]
        options = {"keywords": read_keyword_list(list_directory, corpus), "conversation_count": conversation_count}
        configs = {name: CONFIGS[name] for name in (FULL_METHOD, *ABLATIONS_BY_CORPUS[corpus])}
        method_experiments[title] = Experiment(run_paper_method, directory, options | {"configs": configs})
        baseline_experiments[title] = Experiment(run_unsupervised_baselines, directory, options)
        for count in KEYWORD_COUNTS if corpus == KEYWORD_ABLATION_CORPUS else ():
            keyword_options = {"configs": {FULL_METHOD: DEFAULT_REFINEMENT}, "keyword_count": count}
            keyword_experiments[count] = Experiment(run_paper_method, directory, options | keyword_options)
    results = runner.run_all(method_experiments)
    baselines = runner.run_all(baseline_experiments)
    results_by_count = runner.run_all(keyword_experiments)

    yield _format_summary_table(results)
    yield _format_method_table({title: baselines[title] | _get_stage_scores(results[title]) for title in results})
    yield _format_ablation_table(results)
    yield _format_subset_table(results)
    if results_by_count:
        yield _format_keyword_table(CORPUS_TITLES[KEYWORD_ABLATION_CORPUS], results_by_count)
    plot_convergence(
        {title: result.refinements[FULL_METHOD] for title, result in results.items()},
        runner.output_directory / "convergence.png",
    )
    yield "## Plots\n\n![Convergence](convergence.png)\n"
    labels_by_corpus = {
        title: {
            "Gold": result.plotted_gold,
            "NL": result.stages["NL"].plotted_labels,
            "NL+HLSTM": result.stages["NL+HLSTM"].plotted_labels,
            FULL_METHOD: result.refinements[FULL_METHOD].selected.plotted_labels,
        }
        for title, result in results.items()
        if result.plotted_gold
    }
    if labels_by_corpus:
        plot_segments(labels_by_corpus, runner.output_directory / "segmentation.png")
        yield "![The first test conversations that have several topics](segmentation.png)\n"


def _get_stage_scores(result: PaperResult) -> dict[str, TopicScores]:
    stages = result.stages | {FULL_METHOD: result.refinements[FULL_METHOD].selected}
    return {name: stage.scores for name, stage in stages.items()}


def _format_accuracy(accuracy: float | None) -> str:
    return "-" if accuracy is None else format_percent(accuracy)


def _format_scores(scores: TopicScores) -> str:
    return (
        f"{_format_accuracy(scores.accuracy)} / {scores.segmentation.mae:.2f} / {scores.segmentation.window_diff:.3f}"
    )


def _format_summary_table(results: dict[str, PaperResult]) -> str:
    rows = []
    for title, result in results.items():
        refinement = result.refinements[FULL_METHOD]
        rows.append(
            [
                title,
                format_percent(result.hlstm_agreement),
                format_percent(result.policy_agreement),
                f"{refinement.selected_round} of {len(refinement.rounds) - 1}",
                f"{refinement.cpu_seconds:.0f}",
            ]
        )
    header = ["Corpus", "HLSTM agrees with NL", "Pre-trained policy agrees with HLSTM", "Selected round", "CPU seconds"]
    return format_table("Training", header, rows)


def _format_method_table(scores_by_corpus: dict[str, dict[str, TopicScores]]) -> str:
    rows = [
        [name, *(_format_scores(scores[name]) for scores in scores_by_corpus.values()), published]
        for name, published in PUBLISHED_SCORES.items()
    ]
    return format_table("Accuracy / MAE / WindowDiff", ["Model", *scores_by_corpus, "The paper's SmartPhone"], rows)


def _format_ablation_table(results: dict[str, PaperResult]) -> str:
    rows = [
        [
            title,
            name,
            _format_scores(refinement.selected.scores),
            f"{refinement.selected_round} of {len(refinement.rounds) - 1}",
            _format_accuracy(refinement.accuracies[-1]),
        ]
        for title, result in results.items()
        for name, refinement in result.refinements.items()
        if len(result.refinements) > 1
    ]
    header = ["Corpus", "Variant", "Accuracy / MAE / WindowDiff", "Selected round", "Accuracy of the last round"]
    return format_table("Ablations", header, rows)


def _format_subset_table(results: dict[str, PaperResult]) -> str:
    def format_subsets(scores: TopicScores) -> str:
        subsets = ("with_keyword", "without_keyword")
        return " / ".join(_format_accuracy(scores.subset_accuracy.get(subset)) for subset in subsets)

    rows = [
        [stage, *(format_subsets(_get_stage_scores(result)[stage]) for result in results.values())]
        for stage in COMPARED_STAGES
    ]
    return format_table("Accuracy on utterances with / without a keyword", ["Model", *results], rows)


def _format_keyword_table(title: str, results_by_count: dict[int, PaperResult]) -> str:
    rows = [
        [stage, *(_format_accuracy(_get_stage_scores(result)[stage].accuracy) for result in results_by_count.values())]
        for stage in COMPARED_STAGES
    ]
    header = ["Model", *(f"{count} keywords" for count in results_by_count)]
    return format_table(f"Accuracy on {title} by keywords per topic", header, rows)
