"""Figures 2 and 3 of Takanobu et al. (2018)."""

from itertools import accumulate, chain
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from training.reproduce.topics.paper_experiments import PlottedLabels, RefinementResult
from training.topics.paper.train import CONVERGENCE_CHANGE_RATIO

DOTS_PER_INCH = 90
# The dark shades of the palette, then the light ones, so that the first topics differ in hue.
TOPIC_COLOURS = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])


def plot_convergence(refinements: dict[str, RefinementResult], path: Path) -> None:
    """Plot the course of each corpus's refinement, and circle its selected round."""
    figure = Figure((11, 3.4), layout="constrained")
    accuracy_axes, reward_axes, change_axes = figure.subplots(1, 3)
    for title, result in refinements.items():
        accuracies = 100 * np.array(result.accuracies)
        rewards = [scores.reward - result.rounds[0].reward for scores in result.rounds]
        for axes, values in ((accuracy_axes, accuracies), (reward_axes, rewards)):
            axes.plot(values, ".-")
            axes.plot(result.selected_round, values[result.selected_round], "ko", fillstyle="none", markersize=9)
        change_ratios = [100 * scores.change_ratio for scores in result.rounds[1:]]
        change_axes.plot(range(1, len(result.rounds)), change_ratios, ".-", label=title)
    change_axes.axhline(100 * CONVERGENCE_CHANGE_RATIO, color="grey", linestyle=":", label="stopping threshold")
    accuracy_axes.set(ylabel="test accuracy, %")
    reward_axes.set(ylabel="validation reward, above round 0")
    change_axes.set(ylabel="relative change ratio, %", yscale="log")
    change_axes.legend(fontsize="small")
    for axes in figure.axes:
        axes.set(xlabel="round")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.savefig(path, dpi=DOTS_PER_INCH)


def plot_segments(labels_by_corpus: dict[str, dict[str, PlottedLabels]], path: Path) -> None:
    """Plot one row of coloured turns for each labelling of a corpus, with a line between conversations."""
    figure = Figure((11, 2.2 * len(labels_by_corpus)), layout="constrained")
    all_axes = figure.subplots(len(labels_by_corpus), squeeze=False)[:, 0]
    for axes, (title, labels_by_stage) in zip(all_axes, labels_by_corpus.items(), strict=True):
        rows = [list(chain.from_iterable(conversations)) for conversations in labels_by_stage.values()]
        topics = list(dict.fromkeys(filter(None, chain.from_iterable(rows))))
        colours = {topic: TOPIC_COLOURS[index % len(TOPIC_COLOURS)] for index, topic in enumerate(topics)}
        grid = [[colours[topic] if topic else np.ones(4) for topic in row] for row in rows]
        axes.imshow(grid, aspect="auto", interpolation="none")
        for stop in accumulate(map(len, next(iter(labels_by_stage.values())))):
            axes.axvline(stop - 0.5, color="black", linewidth=2.5)
        axes.set(title=title, xlabel="utterance", yticks=range(len(rows)), yticklabels=list(labels_by_stage))
        handles = [Patch(color=colour, label=topic) for topic, colour in colours.items()]
        axes.legend(
            handles=handles, loc="center left", bbox_to_anchor=(1, 0.5), ncols=2, fontsize="small", frameon=False
        )
    figure.savefig(path, dpi=DOTS_PER_INCH)
