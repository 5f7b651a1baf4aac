"""The teacher: EM for an HMM over whole conversations, which learns its emissions and its switch probability."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.special import expit

from models.networks.topic_features import KEYWORD_WEIGHT
from models.networks.topic_filter import CONTROL_COUNT, compute_strength
from training.data.keywords import SpecialLabel
from training.topics.default.features import Features, build_group_matrix
from training.topics.default.hmm import Posteriors, StickyHMM
from training.topics.default.linear import FOLD_COUNT, CrossFittedEmissions, fit_logistic
from training.topics.default.seeds import RESPONDER_WEIGHT
from training.topics.default.unlisted import find_unlisted_subjects

ROUND_COUNT = 7
UNLISTED_ROUND = 2
BAYES_WEIGHT = 0.7
SOFTMAX_WEIGHT = 0.8
PAIR_WEIGHT = 0.5
FREQUENCY_PRIOR = 5  # in conversations
MIN_SEED_WEIGHT = 0.3
SCARCE_SEED_WEIGHT = 1.5  # added in proportion as the corpus has fewer than SUFFICIENT_CONVERSATIONS per topic
SUFFICIENT_CONVERSATIONS = 30
MAX_RESPONDER_WEIGHT = 0.7
RESPONDER_KEYWORD_RATES = (0.25, 0.4)  # between these, the weight rises from its default to its maximum
UNMENTIONED_PENALTY = 3.0
OPENING_TURN_COUNT = 4
REFERENCE_TURN_COUNT = 18  # turns of a longer conversation are correlated, so each counts less
MIN_LENGTH_FACTOR = 0.25
LENGTH_FACTOR_POWER = 0.75
CONTROL_TERM_COUNT = 800
SALIENCE_PENALTY = 3.0
MIN_REQUEST_SALIENCE = 0.05
MIN_INITIAL_SWITCH = 1e-5
INITIAL_SWITCH_SCALE = 0.05  # low, because EM raises the switch probability where topics change but cannot lower it
SWITCH_OFFSET = -4.0
SWITCH_PENALTY = 2.0
# A long conversation's evidence is discounted, so this much is added to the switch logit of a later request.
REQUEST_SWITCH_LOGIT = 1.5
RESPONDER_SWITCH_LOGIT = -4.0  # added after EM, because a filter cannot see that a responder's mention leads nowhere
SALIENCE_SHARE = 0.5  # of the weight of a typical request's evidence; every turn has the rest
SEGMENT_SALIENCE_SHARE = 0.83  # higher, so that requests dominate the vector of a segment
UNLISTED_SEED_SCORE = 3.0  # for the segments that founded the unlisted states, which otherwise drift
CORRECTION_BONUS = 60.0
MAX_CORRECTION_WEIGHT = 20.0
_SPEAKER_COLUMN_COUNT = 3  # of the control matrix: a requester, a responder, and a requester's seed strength


@dataclass(frozen=True, kw_only=True)
class Teacher:
    """The fitted HMM. A control is a pair of a salience logit and a switch logit."""

    posteriors: Posteriors
    term_weights: np.ndarray  # [terms, states]
    term_controls: np.ndarray  # [terms, CONTROL_COUNT]
    speaker_controls: np.ndarray  # as in `TopicFilter`
    evidence_weights: np.ndarray  # as in `TopicFilter`
    length_factor: float
    sample_weights: np.ndarray  # of each turn in a loss: 0 before the first request, and above 1 for a correction


class TeacherTrainer:
    """Runs EM on `features`."""

    def __init__(self, features: Features, rng: np.random.Generator) -> None:
        self._features = features
        self._rng = rng
        corpus = features.corpus
        self._hmm = StickyHMM(corpus.offsets)
        self._length_factor = float(
            np.clip(REFERENCE_TURN_COUNT / np.diff(corpus.offsets).mean(), MIN_LENGTH_FACTOR, 1)
        )
        self._speaker_indices = features.is_responder.astype(int)
        self._speaker_weights = np.array([1, _choose_responder_weight(features)], np.float32)
        self._term_gains = np.array([1, self._length_factor**2], np.float32)
        self._seed_weight = _choose_seed_weight(len(corpus.conversations) / features.topic_count, self._length_factor)
        self._control_terms = np.argsort(-features.document_frequency, kind="stable")[:CONTROL_TERM_COUNT]
        self._controls = self._build_control_matrix()
        self._fit_salience()
        self._is_unlisted = np.zeros(len(corpus.turns), bool)

    def train(self) -> Teacher:
        """Return the teacher after ROUND_COUNT rounds."""
        features = self._features
        corpus = features.corpus
        switch_probabilities = MIN_INITIAL_SWITCH + INITIAL_SWITCH_SCALE * self._salience**2
        posteriors = self._infer(features.seed_scores, np.zeros_like(features.hits), switch_probabilities)
        term_scale = self._compute_term_scale(posteriors)
        folds = (self._rng.permutation(len(corpus.conversations)) % FOLD_COUNT)[corpus.conversation_indices]
        emissions = CrossFittedEmissions((features.terms @ sparse.diags_array(term_scale)).tocsr(), folds, self._rng)
        is_unmentioned = build_group_matrix(corpus.conversation_indices) @ features.hits == 0
        is_unmentioned = (
            is_unmentioned[corpus.conversation_indices] & (features.positions >= OPENING_TURN_COUNT)[:, None]
        )
        later_turns = np.flatnonzero(features.positions > 0)
        later_controls = self._controls[later_turns]

        switch_weights = np.zeros(self._controls.shape[1], np.float32)
        switch_boost = np.zeros_like(switch_weights)
        switch_boost[_SPEAKER_COLUMN_COUNT - 1] = REQUEST_SWITCH_LOGIT * (1 - self._length_factor)
        for round_index in range(ROUND_COUNT):
            targets = self._build_targets(posteriors, round_index)
            weights = BAYES_WEIGHT * emissions.fit_naive_bayes(targets) + SOFTMAX_WEIGHT * emissions.fit_softmax(
                targets
            )
            weights *= self._length_factor**LENGTH_FACTOR_POWER
            seed_scores = self._seed_weight * features.seed_scores
            if round_index < ROUND_COUNT - 1:
                # Without this, a rare topic takes over the closing turns of every conversation.
                seed_scores -= np.float32(UNMENTIONED_PENALTY * self._length_factor) * is_unmentioned
            posteriors = self._infer(seed_scores, emissions.score_turns(weights), switch_probabilities)
            switch_weights = fit_logistic(
                later_controls,
                posteriors.changes[later_turns],
                penalty=SWITCH_PENALTY,
                iteration_count=8,
                offset=SWITCH_OFFSET,
                initial_weights=switch_weights,
            )
            switch_probabilities = expit(self._controls @ (switch_weights + switch_boost) + SWITCH_OFFSET)

        control_weights = np.column_stack([self._salience_weights, switch_weights + switch_boost])
        term_controls = np.zeros((len(term_scale), CONTROL_COUNT), np.float32)
        term_controls[self._control_terms] = control_weights[_SPEAKER_COLUMN_COUNT:]
        biases = control_weights[:2].cumsum(0) + np.array([0, SWITCH_OFFSET])
        biases[1, 1] += RESPONDER_SWITCH_LOGIT
        seed_switch_logits = [control_weights[2, 1], 0]
        return Teacher(
            posteriors=posteriors,
            term_weights=weights.mean(0) * term_scale[:, None],
            term_controls=term_controls,
            speaker_controls=np.column_stack([biases, seed_switch_logits, self._term_gains, [self._seed_weight] * 2]),
            evidence_weights=np.outer(
                self._speaker_weights, [1 - SALIENCE_SHARE, SALIENCE_SHARE * self._salience_scale]
            ),
            length_factor=self._length_factor,
            sample_weights=self._sample_weights,
        )

    def _build_control_matrix(self) -> sparse.csr_array:
        features = self._features
        seed_strength = compute_strength(torch.from_numpy(features.seed_scores)).numpy()[:, 0]
        columns = [
            np.ones(len(seed_strength)),
            features.is_responder,
            np.where(features.is_responder, 0, seed_strength),
        ]
        speaker_columns = sparse.csr_array(np.column_stack(columns).astype(np.float32))
        return sparse.hstack([speaker_columns, features.terms[:, self._control_terms]], format="csr")

    def _fit_salience(self) -> None:
        """Learn how much each turn resembles a request: a conversation's first requester turn with seed evidence."""
        features = self._features
        has_evidence = ~features.is_responder & (features.seed_scores.max(1) >= KEYWORD_WEIGHT)
        evidence_counts = features.count_so_far(has_evidence)
        is_request = has_evidence & (evidence_counts == 1)
        # The seed strength defines the target, so it is not a feature.
        feature_mask = (np.arange(self._controls.shape[1]) != _SPEAKER_COLUMN_COUNT - 1).astype(np.float32)
        matrix = self._controls @ sparse.diags_array(feature_mask)
        self._salience_weights = fit_logistic(
            matrix, is_request.astype(np.float32), penalty=SALIENCE_PENALTY, iteration_count=30
        )
        self._salience = expit(matrix @ self._salience_weights)
        request_salience = float(self._salience[is_request].sum()) / max(1, int(is_request.sum()))
        self._salience_scale = 1 / max(request_salience, MIN_REQUEST_SALIENCE)
        self._relative_salience = self._salience * self._salience_scale
        self._turn_weights = self._compute_turn_weights(SALIENCE_SHARE)

        has_started = (evidence_counts > 0) | (features.count_so_far(self._relative_salience > 0.5) > 0)
        is_corrected = features.corrections != SpecialLabel.UNLABELLED
        # Together, corrections weigh as much as the corpus, or less if their turns are correlated.
        correction_weight = np.clip(self._length_factor / max(is_corrected.mean(), 1e-9), 1, MAX_CORRECTION_WEIGHT)
        self._sample_weights = np.where(is_corrected, correction_weight, has_started).astype(np.float32)

    def _compute_term_scale(self, posteriors: Posteriors) -> np.ndarray:
        """Discount the terms that conversations use whatever their topic, because they describe stages of a call."""
        features = self._features
        offsets = features.corpus.offsets
        is_absent = 1 - np.maximum.reduceat(posteriors.smoothed, offsets[:-1])  # [conversations, topics]
        uses_term = build_group_matrix(features.corpus.conversation_indices) @ features.terms > 0
        prior_counts = FREQUENCY_PRIOR * features.document_frequency[:, None]
        frequency = ((uses_term.T @ is_absent + prior_counts) / (is_absent.sum(0) + FREQUENCY_PRIOR)).min(1)
        scale = (1 - frequency) ** 2
        scale[features.term_index.term_word_count :] *= PAIR_WEIGHT
        return np.asarray(scale, np.float32)

    def _compute_turn_weights(self, salience_share: float) -> np.ndarray:
        """Return the weight of each turn's evidence. It is 1 for a typical request."""
        weights = 1 - salience_share + salience_share * self._relative_salience
        return np.asarray(self._speaker_weights[self._speaker_indices] * weights)

    def _build_targets(self, posteriors: Posteriors, round_index: int) -> np.ndarray:
        """Return each turn's weighted state probabilities, with any states that this round adds."""
        features = self._features
        targets = posteriors.smoothed
        is_corrected_to_null = features.corrections == SpecialLabel.NO_TOPIC
        if round_index == 0 and is_corrected_to_null.any():
            targets = _add_states(targets, is_corrected_to_null[:, None].astype(np.float32))
        if round_index == UNLISTED_ROUND:
            weights = self._compute_turn_weights(SEGMENT_SALIENCE_SHARE)
            speaker_weights = self._speaker_weights[self._speaker_indices]
            subjects = find_unlisted_subjects(features, targets.argmax(1), speaker_weights, weights, self._rng)
            subjects[features.corrections >= 0] = 0
            targets = _add_states(targets, subjects)
            self._is_unlisted = subjects.any(1)
            # Requests are recognized by the list's words, so a conversation on an unlisted subject may have none.
            has_request = np.maximum.reduceat(self._sample_weights, features.corpus.offsets[:-1]) > 0
            self._sample_weights[self._is_unlisted & ~has_request[features.corpus.conversation_indices]] = 1
        return np.asarray(targets * (self._sample_weights * self._turn_weights)[:, None])

    def _infer(self, seed_scores: np.ndarray, term_scores: np.ndarray, switch_probabilities: np.ndarray) -> Posteriors:
        features = self._features
        scores = term_scores * self._term_gains[self._speaker_indices, None]
        scores[:, : features.topic_count] += seed_scores
        scores[self._is_unlisted, features.topic_count :] += UNLISTED_SEED_SCORE * self._length_factor
        scores *= self._turn_weights[:, None]
        corrected_turns = np.flatnonzero(features.corrections >= 0)
        scores[corrected_turns, features.corrections[corrected_turns]] += CORRECTION_BONUS
        scores[features.corrections == SpecialLabel.NO_TOPIC, features.topic_count :] += CORRECTION_BONUS
        return self._hmm.compute_posteriors(scores, switch_probabilities)


def _choose_seed_weight(conversations_per_topic: float, length_factor: float) -> float:
    """Few conversations teach few terms, so the weight of the list falls as the corpus grows."""
    scarcity = max(0, 1 - conversations_per_topic / SUFFICIENT_CONVERSATIONS)
    base_weight = MIN_SEED_WEIGHT * (1 + min(1, 2 * SUFFICIENT_CONVERSATIONS / conversations_per_topic))
    return base_weight + SCARCE_SEED_WEIGHT * scarcity * length_factor


def _choose_responder_weight(features: Features) -> float:
    """Responders who often use keywords are talking about the topic, not following a script of checks."""
    keyword_rate = features.hits[features.is_responder].any(1).sum() / max(1, features.is_responder.sum())
    return float(np.interp(keyword_rate, RESPONDER_KEYWORD_RATES, (RESPONDER_WEIGHT, MAX_RESPONDER_WEIGHT)))


def _add_states(targets: np.ndarray, membership: np.ndarray) -> np.ndarray:
    return np.hstack([targets * (1 - membership.sum(1, keepdims=True)), membership])
