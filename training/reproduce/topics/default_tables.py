"""The tables of the default topic method."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from training.reproduce.corpora import find_corpora
from training.reproduce.markdown import format_percent, format_table
from training.reproduce.runner import Experiment, ExperimentRunner
from training.reproduce.topics.common import KeywordList, read_keyword_list
from training.reproduce.topics.default_experiments import (
    CORRECTION_COUNTS,
    Measurement,
    run_corrections,
    run_keyword_rule,
    run_list_model,
    run_training,
)

SUPPORT_CORPORA = ("abcd", "abcd-tickets", "natcs-banking", "natcs-insurance", "harper")
CORPORA = (*SUPPORT_CORPORA, "ami", "multi3woz-french", "multiwoz", "sgd", "crosswoz")
INCOMPLETE_LIST_CORPORA = ("sgd", "abcd-tickets", "natcs-banking")
CORRECTED_CORPORA = ("abcd-tickets", "natcs-banking")
SMALL_CONVERSATION_COUNT = 100
FIRST_QUARTER_SEED = 100  # settings were chosen on the quarters of lower seeds


@dataclass(frozen=True)
class _CorpusRunner:
    """Runs experiments on one corpus."""

    directory: Path
    keywords: KeywordList
    runner: ExperimentRunner
    seed_count: int

    def run_once[Result](self, function: Callable[..., Result], **options: Any) -> list[Result]:
        return self._run_all(function, [options])

    def run_seeds[Result](self, function: Callable[..., Result], **options: Any) -> list[Result]:
        return self._run_all(function, [options | {"seed": seed} for seed in range(self.seed_count)])

    def _run_all[Result](self, function: Callable[..., Result], option_sets: list[dict[str, Any]]) -> list[Result]:
        experiments = [Experiment(function, self.directory, {"keywords": self.keywords} | each) for each in option_sets]
        return list(self.runner.run_all(dict(enumerate(experiments))).values())


def build_tables(root: Path, list_directory: Path, runner: ExperimentRunner, seed_count: int) -> Iterator[str]:
    """Run the default method on the corpora in `root`, and yield Markdown sections."""
    corpora = {
        name: _CorpusRunner(
            directory, read_keyword_list(list_directory, name.removesuffix("-tickets")), runner, seed_count
        )
        for name, directory in find_corpora(root, CORPORA).items()
    }
    yield _build_accuracy_table(corpora)
    yield _build_behaviour_table(corpora)
    yield _build_incomplete_list_table({name: corpora[name] for name in INCOMPLETE_LIST_CORPORA if name in corpora})
    yield _build_correction_table({name: corpora[name] for name in CORRECTED_CORPORA if name in corpora})


def _format_mean(measurements: Sequence[Measurement], field: str) -> str:
    values = [value for each in measurements if (value := getattr(each, field)) is not None]
    if not values:
        return ""
    return f"{fmean(values):.2f}" if field.endswith("changes") else format_percent(fmean(values))


def _build_accuracy_table(corpora: dict[str, _CorpusRunner]) -> str:
    rows = []
    for name, corpus in corpora.items():
        trained = corpus.run_seeds(run_training)
        columns = [
            corpus.run_once(run_keyword_rule),
            corpus.run_once(run_list_model),
            corpus.run_seeds(run_training, conversation_count=SMALL_CONVERSATION_COUNT),
            trained,
        ]
        accuracies = [each.accuracy for each in trained]
        seed_range = f"{format_percent(min(accuracies))} to {format_percent(max(accuracies))}"
        unpretrained = corpus.run_once(run_training, seed=0, pretrained=False) if name in SUPPORT_CORPORA else []
        cells = [_format_mean(column, "accuracy") for column in columns]
        rows.append([name, *cells, seed_range, _format_mean(unpretrained, "accuracy")])
    header = [
        *("Corpus", "Keyword rule", "List alone", f"{SMALL_CONVERSATION_COUNT} conversations", "All"),
        *("Range of seeds", "All, no embeddings (one seed)"),
    ]
    return format_table("Accuracy", header, rows)


def _build_behaviour_table(corpora: dict[str, _CorpusRunner]) -> str:
    columns = {
        "Changes": "changes",
        "Gold changes": "gold_changes",
        "Spurious changes": "spurious_changes",
        "Confident: share": "confident_share",
        "Confident: accuracy": "confident_accuracy",
        "Agreement: unambiguous": "keyword_agreement",
        "Agreement: all keywords": "overall_keyword_agreement",
    }
    rows = []
    for name, corpus in corpora.items():
        trained = corpus.run_seeds(run_training)
        rule_changes = _format_mean(corpus.run_once(run_keyword_rule), "changes")
        rows.append([name, rule_changes, *(_format_mean(trained, field) for field in columns.values())])
    return format_table("Topic changes and confidence", ["Corpus", "Rule's changes", *columns], rows)


def _build_incomplete_list_table(corpora: dict[str, _CorpusRunner]) -> str:
    rows = []
    for name, corpus in corpora.items():
        for seed in range(corpus.seed_count):
            order = np.random.default_rng(FIRST_QUARTER_SEED + seed).permutation(list(corpus.keywords)).tolist()
            omitted = sorted(order[: round(len(order) / 4)])
            keywords = {topic: words for topic, words in corpus.keywords.items() if topic not in omitted}
            row = [name, ", ".join(omitted)]
            rule = corpus.run_once(run_keyword_rule, keywords=keywords)
            for result in (rule, corpus.run_once(run_training, keywords=keywords, seed=seed)):
                row += [_format_mean(result, "unlisted_null_rate"), _format_mean(result, "listed_accuracy")]
            rows.append(row)
    header = ["Corpus", "Omitted", "Rule: null on omitted", "Rule: accuracy on listed"]
    return format_table("Incomplete lists", [*header, "Model: null on omitted", "Model: accuracy on listed"], rows)


def _build_correction_table(corpora: dict[str, _CorpusRunner]) -> str:
    rows = []
    for name, corpus in corpora.items():
        [result] = corpus.run_once(run_corrections, seed=0)
        rows.append([name, *map(format_percent, [result.uncorrected, *result.corrected, result.ceiling])])
    header = ["Corpus", "No corrections", *(f"{count} conversations" for count in CORRECTION_COUNTS), "All gold labels"]
    return format_table("Corrections (one seed)", header, rows)
