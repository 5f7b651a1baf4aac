"""Classification, calibration and segmentation metrics."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import dropwhile, pairwise
from math import sqrt
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.stats import binomtest

type Labels = Sequence[Hashable]

WINDOW_SIZE = 3  # k of WindowDiff and Pk
CALIBRATION_BIN_COUNT = 10
HIGH_CONFIDENCE = 0.9
Z_95 = 1.96  # the standard normal quantile of a two-sided 95% interval
MIN_VARIANCE = 1e-12  # at or below this, the effective sample size is undefined


class ConfidenceInterval(NamedTuple):
    """The bounds of a confidence interval."""

    low: float
    high: float


class WindowErrors(NamedTuple):
    """The segmentation error rates of one conversation."""

    window_diff: float
    pk: float


class LabelScores(msgspec.Struct, frozen=True, kw_only=True):
    """The scores of one label. `support` is its number of gold utterances."""

    support: int = msgspec.field(name="utterances")
    precision: float
    recall: float
    f1: float


class CalibrationBin(msgspec.Struct, frozen=True, kw_only=True):
    """One point of a reliability diagram."""

    utterance_count: int
    mean_confidence: float
    accuracy: float


class SegmentationScores(msgspec.Struct, frozen=True, kw_only=True):
    """Means over conversations. `mae` is the absolute error of the segment count."""

    window_diff: float
    pk: float
    mae: float


def compute_accuracy_interval(correct: Sequence[bool], conversation_indices: Sequence[int]) -> ConfidenceInterval:
    """Return a 95% Wilson interval, with the sample size corrected for clustering by conversation."""
    correct_counts = np.bincount(conversation_indices, np.array(correct, float))
    cluster_sizes = np.bincount(conversation_indices)
    cluster_count = int(np.count_nonzero(cluster_sizes))
    turn_count = len(correct)
    accuracy = float(np.mean(correct))
    squared_residuals = float(((correct_counts - accuracy * cluster_sizes) ** 2).sum())
    variance = squared_residuals / turn_count**2 * cluster_count / max(1, cluster_count - 1)
    if variance <= MIN_VARIANCE:
        return _compute_wilson_interval(accuracy, turn_count)
    return _compute_wilson_interval(accuracy, min(turn_count, accuracy * (1 - accuracy) / variance))


def _compute_wilson_interval(proportion: float, sample_size: float) -> ConfidenceInterval:
    z_squared = Z_95 * Z_95
    center = proportion + z_squared / (2 * sample_size)
    margin = Z_95 * sqrt(proportion * (1 - proportion) / sample_size + z_squared / (4 * sample_size * sample_size))
    denominator = 1 + z_squared / sample_size
    return ConfidenceInterval(max(0.0, (center - margin) / denominator), min(1.0, (center + margin) / denominator))


def compute_label_scores[Label: Hashable](
    gold: Sequence[Label], predicted: Sequence[Label]
) -> dict[Label, LabelScores]:
    """Return the scores of every gold or predicted label, in descending order of support."""
    gold_counts = Counter(gold)
    predicted_counts = Counter(predicted)
    true_positives = Counter(label for label, prediction in zip(gold, predicted, strict=True) if label == prediction)
    return {
        label: LabelScores(
            support=gold_counts[label],
            precision=true_positives[label] / max(1, predicted_counts[label]),
            recall=true_positives[label] / max(1, gold_counts[label]),
            f1=2 * true_positives[label] / (gold_counts[label] + predicted_counts[label]),
        )
        for label in sorted(gold_counts | predicted_counts, key=lambda label: -gold_counts[label])
    }


def compute_calibration_bins(correct: Sequence[bool], confidences: Sequence[float]) -> list[CalibrationBin]:
    """Return the non-empty bins among CALIBRATION_BIN_COUNT equal-width ranges of confidence."""
    confidence_array = np.array(confidences)
    correct_mask = np.array(correct)
    bin_indices = np.minimum((confidence_array * CALIBRATION_BIN_COUNT).astype(int), CALIBRATION_BIN_COUNT - 1)
    bin_masks = (bin_indices == bin_index for bin_index in np.unique(bin_indices))
    return [
        CalibrationBin(
            utterance_count=int(mask.sum()),
            mean_confidence=float(confidence_array[mask].mean()),
            accuracy=float(correct_mask[mask].mean()),
        )
        for mask in bin_masks
    ]


def compute_calibration_error(correct: Sequence[bool], confidences: Sequence[float]) -> float:
    """Return the expected calibration error (ECE)."""
    weighted_errors = (
        calibration_bin.utterance_count * abs(calibration_bin.mean_confidence - calibration_bin.accuracy)
        for calibration_bin in compute_calibration_bins(correct, confidences)
    )
    return sum(weighted_errors) / len(correct)


def compute_mcnemar_p_value(first_correct: Sequence[bool], second_correct: Sequence[bool]) -> float:
    """Return the exact two-sided p-value of the hypothesis that two classifiers are equally accurate."""
    discordant = Counter(first for first, second in zip(first_correct, second_correct, strict=True) if first != second)
    return float(binomtest(discordant[True], discordant.total()).pvalue) if discordant else 1.0


def compute_window_errors(gold: Labels, predicted: Labels, window_size: int = WINDOW_SIZE) -> WindowErrors:
    """Return WindowDiff and Pk of one conversation. A conversation shorter than the window is a single window."""
    window_size = min(window_size, len(gold) - 1)
    if window_size < 1:
        return WindowErrors(window_diff=0.0, pk=0.0)
    segment_indices = np.array([_compute_segment_indices(gold), _compute_segment_indices(predicted)])
    gold_boundaries, predicted_boundaries = segment_indices[:, window_size:] - segment_indices[:, :-window_size]
    return WindowErrors(
        window_diff=float(np.mean(gold_boundaries != predicted_boundaries)),
        pk=float(np.mean((gold_boundaries > 0) != (predicted_boundaries > 0))),
    )


def compute_segmentation_scores(gold: Sequence[Labels], predicted: Sequence[Labels]) -> SegmentationScores:
    """Return the mean segmentation errors. `gold` and `predicted` hold one label sequence per conversation."""
    errors = []
    for gold_labels, predicted_labels in zip(gold, predicted, strict=True):
        count_error = abs(_compute_segment_indices(gold_labels)[-1] - _compute_segment_indices(predicted_labels)[-1])
        errors.append((*compute_window_errors(gold_labels, predicted_labels), count_error))
    window_diff, pk, mae = np.mean(errors, 0).tolist()
    return SegmentationScores(window_diff=window_diff, pk=pk, mae=mae)


def count_topic_changes(labels: Labels) -> int:
    """Count the label changes of one conversation after its first topic. A change to or from no topic counts."""
    return int(_compute_segment_indices(list(dropwhile(lambda label: label is None, labels)))[-1])


def _compute_segment_indices(labels: Labels) -> np.ndarray:
    return np.cumsum([0, *(previous != current for previous, current in pairwise(labels))])
