"""A scan statistic: which of many overlapping groups of conversations are over-represented in the current window.

The groups must be built without the conversations' times. If nothing has changed, every assignment of conversations
to the current window is then equally likely, and permuting that assignment gives the exact distribution of the
largest score (Westfall and Young's method), however many groups there are.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

SIGNIFICANCE_LEVEL = 0.02  # the probability of any finding when nothing has changed
PERMUTATION_COUNT = 999
MIN_RATE_RATIO = 2  # of a group's share in the current window to its share in the baseline
MIN_CURRENT_COUNT = 5
MAX_DISTINCT_OVERLAP = 0.2  # of the smaller group; groups that share more are about the same subject

_PERMUTATIONS_PER_BLOCK = 37


@dataclass(kw_only=True)
class RisingGroup:
    """Conversations whose share has risen. `p_value` is adjusted for the number of groups."""

    members: np.ndarray  # conversation indices
    score: float
    p_value: float


class GroupScanner:
    """Tests `groups`, a binary [groups, conversations] matrix, for a window of `current_count` conversations."""

    def __init__(self, groups: sparse.csr_array, current_count: int, rng: np.random.Generator) -> None:
        self._groups = groups
        self._current_count = current_count
        self._total_count = groups.shape[1]
        sizes, size_indices = np.unique(np.diff(groups.indptr), return_inverse=True)
        self._score_table = np.concatenate([self._compute_scores(size) for size in sizes])
        self._table_offsets = np.cumsum([0, *(sizes + 1)])[size_indices, None]
        self._null_scores = np.sort(self._simulate_max_scores(rng))

    def find_rising_groups(self, is_current: np.ndarray) -> list[RisingGroup]:
        """Return disjoint groups that are significant for the mask `is_current`, highest score first."""
        scores = self._score_groups(is_current[:, None])[:, 0]
        significant = np.flatnonzero(self._compute_p_values(scores) <= SIGNIFICANCE_LEVEL)
        findings: list[RisingGroup] = []
        owners = np.full(self._total_count, -1)  # indices into `findings`
        for row in significant[np.argsort(-scores[significant], kind="stable")]:
            members = self._groups.indices[self._groups.indptr[row] : self._groups.indptr[row + 1]]
            unclaimed = members[owners[members] < 0]
            owner = _find_overlapping(findings, owners[members])
            if owner is None:
                score = self._score_members(unclaimed, is_current)
                p_value = float(self._compute_p_values(np.array(score)))
                if p_value <= SIGNIFICANCE_LEVEL:
                    owners[unclaimed] = len(findings)
                    findings.append(RisingGroup(members=unclaimed, score=score, p_value=p_value))
            elif len(unclaimed):
                union = np.concatenate([findings[owner].members, unclaimed])
                score = self._score_members(union, is_current)
                if score > findings[owner].score:
                    owners[unclaimed] = owner
                    findings[owner].members = union
                    findings[owner].score = score
        return sorted(findings, key=lambda finding: -finding.score)

    def _compute_scores(self, size: int) -> np.ndarray:
        """Return the score of a group of `size` for each number of current members: -log p of Fisher's exact test."""
        baseline_count = self._total_count - self._current_count
        counts = np.arange(size + 1)
        log_probabilities = (
            _compute_log_binomial(self._current_count, counts)
            + _compute_log_binomial(baseline_count, size - counts)
            - _compute_log_binomial(self._total_count, np.array(size))
        )
        log_tails = np.logaddexp.accumulate(log_probabilities[::-1])[::-1]
        has_risen = counts * baseline_count >= MIN_RATE_RATIO * (size - counts) * self._current_count
        return np.where(has_risen & (counts >= MIN_CURRENT_COUNT), -log_tails, 0)

    def _score_members(self, members: np.ndarray, is_current: np.ndarray) -> float:
        return float(self._compute_scores(len(members))[is_current[members].sum()])

    def _score_groups(self, masks: np.ndarray) -> np.ndarray:
        """Return [groups, masks] scores for [conversations, masks] assignments to the current window."""
        counts = self._groups @ masks.astype(np.float32)
        return self._score_table[self._table_offsets + counts.astype(np.int64)]

    def _simulate_max_scores(self, rng: np.random.Generator) -> np.ndarray:
        masks = np.zeros((self._total_count, _PERMUTATIONS_PER_BLOCK), bool)
        masks[: self._current_count] = True
        block_count = PERMUTATION_COUNT // _PERMUTATIONS_PER_BLOCK
        return np.concatenate([self._score_groups(rng.permuted(masks, axis=0)).max(0) for _ in range(block_count)])

    def _compute_p_values(self, scores: np.ndarray) -> np.ndarray:
        at_least_count = len(self._null_scores) - np.searchsorted(self._null_scores, scores)
        return np.asarray((1 + at_least_count) / (1 + len(self._null_scores)))


def _find_overlapping(findings: list[RisingGroup], member_owners: np.ndarray) -> int | None:
    """Return the index of the finding that a group overlaps most, or None if the group is distinct from all."""
    shared_counts = np.bincount(member_owners[member_owners >= 0], minlength=len(findings))
    overlaps = shared_counts / [min(len(finding.members), len(member_owners)) for finding in findings]
    return int(overlaps.argmax()) if findings and overlaps.max() > MAX_DISTINCT_OVERLAP else None


def _compute_log_binomial(total: int, chosen: np.ndarray) -> np.ndarray:
    """Return log C(total, chosen), which is -inf if `chosen` exceeds `total`."""
    return np.asarray(special.gammaln(total + 1) - special.gammaln(chosen + 1) - special.gammaln(total - chosen + 1))
