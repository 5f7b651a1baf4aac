"""The teacher's linear models."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax

FOLD_COUNT = 3
BACKGROUND_SHARE = 0.5
SMOOTHING_TOKENS = 200
L2_PENALTY = 3.0
LEARNING_RATE = 0.2
BATCHES_PER_FOLD = 6


def fit_logistic(
    matrix: sparse.csr_array,
    targets: np.ndarray,
    *,
    penalty: float,
    iteration_count: int,
    offset: float = 0,
    initial_weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return the weights of an L2-regularized logistic regression, whose logits are shifted by `offset`."""

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = weights.astype(np.float32)
        logits = matrix @ weights + np.float32(offset)
        loss = (np.logaddexp(0, logits) - targets * logits).sum(dtype=float) + penalty / 2 * weights @ weights
        return loss, (matrix.T @ (expit(logits) - targets) + penalty * weights).astype(float)

    initial = np.zeros(matrix.shape[1]) if initial_weights is None else initial_weights
    result = minimize(compute_loss, initial, jac=True, method="L-BFGS-B", options={"maxiter": iteration_count})
    return np.asarray(result.x, np.float32)


class CrossFittedEmissions:
    """Log-likelihood ratios per term and state. A turn is scored by weights that were not fitted on its fold."""

    def __init__(self, terms: sparse.csr_array, folds: np.ndarray, rng: np.random.Generator) -> None:
        self._turn_indices = [np.flatnonzero(folds == fold) for fold in range(FOLD_COUNT)]
        self._matrices = [terms[turn_indices] for turn_indices in self._turn_indices]
        self._batches = [
            [(batch, terms[batch]) for batch in np.array_split(rng.permutation(turn_indices), BATCHES_PER_FOLD)]
            for turn_indices in self._turn_indices
        ]
        self._weights = np.zeros((FOLD_COUNT, terms.shape[1], 0), np.float32)
        self._squared_gradients = np.ones_like(self._weights)

    def score_turns(self, weights: np.ndarray) -> np.ndarray:
        """Map `weights` [folds, terms, states] to scores [turns, states]."""
        scores = np.empty((sum(map(len, self._turn_indices)), weights.shape[2]), np.float32)
        for turn_indices, matrix, fold_weights in zip(self._turn_indices, self._matrices, weights, strict=True):
            scores[turn_indices] = matrix @ fold_weights
        return scores

    def fit_naive_bayes(self, targets: np.ndarray) -> np.ndarray:
        """Return weights [folds, terms, states]. Each state is a mixture with the corpus's term distribution."""
        folds = zip(self._turn_indices, self._matrices, strict=True)
        counts = np.array([matrix.T @ targets[turn_indices] for turn_indices, matrix in folds])
        counts = np.maximum(counts.sum(0) - counts, 0)
        background = counts.sum(2, keepdims=True) + 0.1
        background /= background.sum(1, keepdims=True)
        ratio = (counts / background + SMOOTHING_TOKENS) / (counts.sum(1, keepdims=True) + SMOOTHING_TOKENS)
        return np.asarray(np.log(BACKGROUND_SHARE + (1 - BACKGROUND_SHARE) * ratio))

    def fit_softmax(self, targets: np.ndarray) -> np.ndarray:
        """Return weights [folds, terms, states] after one more Adagrad epoch. A row of `targets` sums to its weight."""
        new_states = ((0, 0), (0, 0), (0, targets.shape[1] - self._weights.shape[2]))
        self._weights = np.pad(self._weights, new_states)
        self._squared_gradients = np.pad(self._squared_gradients, new_states, constant_values=1)
        log_prior = np.log(targets.sum(0) / (targets.sum() + 1e-9) + 1e-5)
        for fold, (weights, squared_gradients) in enumerate(zip(self._weights, self._squared_gradients, strict=True)):
            batches = [batch for other, batches in enumerate(self._batches) if other != fold for batch in batches]
            for turn_indices, matrix in batches:
                expected = targets[turn_indices]
                predicted = softmax(matrix @ weights + log_prior, 1) * expected.sum(1, keepdims=True)
                gradient = matrix.T @ (predicted - expected) + L2_PENALTY / len(batches) * weights
                squared_gradients += gradient * gradient
                weights -= LEARNING_RATE * gradient / np.sqrt(squared_gradients)
        return self._weights
