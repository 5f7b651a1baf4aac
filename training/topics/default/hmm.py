"""Forward-backward over all conversations at once, for an HMM that either keeps its state or redraws it uniformly."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

MIN_LOG_LIKELIHOOD = -30.0  # relative to a turn's best state


@dataclass(frozen=True)
class Posteriors:
    """The state probabilities of each turn."""

    filtered: np.ndarray  # [turns, states], given the turns up to each one
    smoothed: np.ndarray  # [turns, states], given the whole conversation
    changes: np.ndarray  # [turns], the probability that the state differs from the previous turn's


class StickyHMM:
    """The HMM over the conversations that `offsets` delimits. It processes turns in time-major order."""

    def __init__(self, offsets: np.ndarray) -> None:
        lengths = np.diff(offsets)
        first_turns = offsets[:-1][np.argsort(-lengths, kind="stable")]
        sizes = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
        self._order = np.concatenate([first_turns[:size] + position for position, size in enumerate(sizes)])
        self._inverse_order = np.argsort(self._order)
        self._time_steps = [slice(start, stop) for start, stop in pairwise([0, *np.cumsum(sizes).tolist()])]

    def compute_posteriors(self, log_likelihoods: np.ndarray, switch_probabilities: np.ndarray) -> Posteriors:
        """Return the posteriors for `log_likelihoods` [turns, states] and `switch_probabilities` [turns]."""
        scores = log_likelihoods[self._order].astype(np.float32, copy=False)
        likelihoods = np.exp(np.maximum(scores - scores.max(1, keepdims=True), MIN_LOG_LIKELIHOOD))
        state_count = likelihoods.shape[1]
        switch = switch_probabilities[self._order, None].astype(np.float32).clip(min=1e-9)
        arrival = switch / state_count
        stay = 1 - switch

        filtered = np.empty_like(likelihoods)
        belief = np.full_like(likelihoods[self._time_steps[0]], 1 / state_count)
        for rows in self._time_steps:
            belief = (stay[rows] * belief[: rows.stop - rows.start] + arrival[rows]) * likelihoods[rows]
            total = belief.sum(1, keepdims=True)
            belief /= total
            filtered[rows] = belief
            likelihoods[rows] /= total

        smoothed = filtered.copy()
        changes = np.zeros(len(scores), np.float32)
        backward = np.ones_like(filtered[self._time_steps[0]])
        for rows, previous_rows in pairwise(reversed(self._time_steps)):
            size = rows.stop - rows.start
            smoothed[rows] *= backward[:size]
            message = likelihoods[rows] * backward[:size]
            arriving = arrival[rows] * message
            changes[rows] = (arriving * (1 - filtered[previous_rows][:size])).sum(1)
            backward[:size] = stay[rows] * message + arriving.sum(1, keepdims=True)
        smoothed[self._time_steps[0]] *= backward
        smoothed /= smoothed.sum(1, keepdims=True)
        order = self._inverse_order
        return Posteriors(filtered[order], smoothed[order], changes[order].clip(0, 1))
