"""A softmax regression over surface features, which needs fewer labels than a network for a rule about them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

from models.features.speakers import SpeakerTransition, compute_transitions
from training.data.corpus import Corpus

L2_PENALTY = 0.3
MAX_ITERATIONS = 200
# The value of a feature sets its share of the penalty.
WORD_VALUE = 0.5
PAIR_VALUE = 0.3
CONTEXT_VALUE = 0.7
PREVIOUS_TURN_FACTOR = 0.5
_CONTINUATIONS = (SpeakerTransition.FIRST_SPEAKER_CONTINUES, SpeakerTransition.OTHER_SPEAKER_CONTINUES)

type _Features = dict[tuple[object, ...], float]


@dataclass(frozen=True)
class LinearTeacher:
    """The column of each feature of the labelled turns, and the weights [features, labels]."""

    columns: dict[tuple[object, ...], int]
    weights: np.ndarray

    def predict_log_probabilities(self, corpus: Corpus) -> np.ndarray:
        """Return log probabilities [turns, labels]."""
        return np.asarray(log_softmax(_build_matrix(_extract_features(corpus), self.columns) @ self.weights, 1))


def train_linear_teacher(corpus: Corpus, targets: np.ndarray) -> LinearTeacher:
    """Fit the label probabilities `targets` [turns, labels], which are all zeros for an unlabelled turn."""
    is_labelled = targets.any(1)
    rows = [row for row, keep in zip(_extract_features(corpus), is_labelled, strict=True) if keep]
    columns = {key: index for index, key in enumerate(dict.fromkeys(key for row in rows for key in row))}
    matrix = _build_matrix(rows, columns)
    expected = targets[is_labelled]
    shape = (len(columns), targets.shape[1])

    def compute_loss(flat_weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(matrix @ flat_weights.reshape(shape), 1)
        loss = L2_PENALTY / 2 * flat_weights @ flat_weights - (expected * log_probabilities).sum()
        return loss, (matrix.T @ (np.exp(log_probabilities) - expected)).ravel() + L2_PENALTY * flat_weights

    result = minimize(
        compute_loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": MAX_ITERATIONS}
    )
    return LinearTeacher(columns, result.x.reshape(shape))


def _extract_features(corpus: Corpus) -> Iterator[_Features]:
    """Yield each turn's words, its edges and length, its speaker, and the edges and length of the previous turn."""
    tokens_by_turn = corpus.iter_tokens()
    for turns in corpus.conversations:
        previous: _Features = {}
        for turn, transition in zip(turns, compute_transitions(turn.speaker for turn in turns), strict=True):
            tokens = next(tokens_by_turn) or [""]
            length = len(tokens).bit_length()
            is_continuation = transition in _CONTINUATIONS
            edges: _Features = {("first", tokens[0]): 1, ("last", tokens[-1]): 1.5, ("length", length): 1}
            context = [
                ("start", *tokens[:2]),
                ("end", *tokens[-2:]),
                ("speaker", turn.speaker),
                ("same", is_continuation),
            ]
            features = edges | {("bias",): 1, ("last and length", tokens[-1], length): 1}
            features |= dict.fromkeys(context, CONTEXT_VALUE)
            features |= {("word", token): WORD_VALUE for token in tokens}
            features |= {("pair", *pair): PAIR_VALUE for pair in pairwise(tokens)}
            features |= {(is_continuation, *key): PREVIOUS_TURN_FACTOR * value for key, value in previous.items()}
            yield features
            previous = edges


def _build_matrix(rows: Iterable[_Features], columns: dict[tuple[object, ...], int]) -> sparse.csr_array:
    indices = []
    values = []
    row_starts = [0]
    for row in rows:
        known_keys = [key for key in row if key in columns]
        indices += [columns[key] for key in known_keys]
        values += [row[key] for key in known_keys]
        row_starts.append(len(indices))
    return sparse.csr_array((values, indices, row_starts), (len(row_starts) - 1, len(columns)))
