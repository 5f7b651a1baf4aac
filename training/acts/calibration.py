"""Temperature scaling and label prior shift, fitted on dev data."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

CANDIDATE_TEMPERATURES = np.geomspace(0.4, 6, 120).tolist()
FOLD_COUNT = 5
L2_PENALTIES = (300.0, 100.0, 30.0)
NEWTON_STEPS = 30
NEWTON_DAMPING = 0.5


def fit_temperature(logits: Tensor, gold: Tensor) -> float:
    """Return the temperature at which the confidence best predicts whether the top label equals `gold`."""
    correct = (logits.argmax(-1) == gold).float()

    def compute_loss(temperature: float) -> float:
        confidence = (logits / temperature).softmax(-1).amax(-1).clamp(max=1 - 1e-6)
        # The second term keeps the temperature near 1 when there are few gold labels.
        return float(functional.binary_cross_entropy(confidence, correct, reduction="sum") + np.log(temperature) ** 2)

    return min(CANDIDATE_TEMPERATURES, key=compute_loss)


def fit_prior_shift(logits: Tensor, gold: Tensor, conversation_indices: Tensor) -> Tensor:
    """Return logit offsets [num_labels] that adapt the model to the label distribution of `gold`.

    The offsets are zero unless they reduce the loss in cross-validation over conversations.
    """
    folds = [conversation_indices % FOLD_COUNT == fold_index for fold_index in range(FOLD_COUNT)]

    def compute_validation_loss(penalty: float | None) -> float:
        shifted = [logits[fold] + _fit_offsets(logits[~fold], gold[~fold], penalty) for fold in folds]
        return float(functional.cross_entropy(torch.cat(shifted), torch.cat([gold[fold] for fold in folds])))

    return _fit_offsets(logits, gold, min([None, *L2_PENALTIES], key=compute_validation_loss))


def _fit_offsets(logits: Tensor, gold: Tensor, penalty: float | None) -> Tensor:
    """Minimize the L2-penalized cross-entropy by diagonal Newton steps. A `penalty` of None gives zero offsets."""
    offsets = torch.zeros(logits.shape[1])
    if penalty is None:
        return offsets
    label_counts = torch.bincount(gold, minlength=logits.shape[1])
    for _ in range(NEWTON_STEPS):
        probabilities = (logits + offsets).softmax(-1)
        gradient = label_counts - probabilities.sum(0) - penalty * offsets
        curvature = (probabilities * (1 - probabilities)).sum(0) + penalty
        offsets += NEWTON_DAMPING * gradient / curvature
    return offsets
