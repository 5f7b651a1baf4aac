"""The default topic network: the forward filter of a hidden Markov model (HMM).

The HMM's states are the listed topics, then the unlisted subjects that training found. Bundles store only the config
and the weights, so a change to a constant here changes the torch module of a stored model, but not its ONNX graphs.
Each operation on an input is an ONNX node with a fixed cost. ONNX Runtime evaluates the others when it loads the graph.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.features.speakers import SpeakerTransition
from models.features.tokenization import PAD_ID
from models.networks.layers import NetworkConfig
from models.networks.topic_features import SeedEncoder, TermIndex, compute_length_scale

CONTROL_COUNT = 2  # the salience logit and the switch logit
STRENGTH_SCALE = 5.0  # the score at which `compute_strength` saturates
MAX_SWITCH_LOGIT = 25.0
MIN_OPENING_SCORE = 0.7  # the label is null until a state scores this much
OPENING_LOGIT_SCALE = 3.0
HYSTERESIS = 3.0  # the odds that a new label needs over the previous one
# An unambiguous keyword adds this to its topic's log likelihood. Added to a probability, it outweighs HYSTERESIS.
DECISION_BONUS = 4.0
DECISION_NULL_FACTOR = 1000.0  # scales the bonus to outweigh all evidence for null
REQUEST_SCORE = 4096.0  # for each request word; more than the accumulator of a model without terms can reach
SEGMENT_DECAY = 0.99  # per turn, which keeps the segment vector in the range of float16
SEGMENT_CARRY_OVER = 0.5  # replaces SEGMENT_DECAY when the label changes
# The confidence logit is linear in the logarithms of the label's probability, its entry in the segment vector, and the
# largest of each for another label. A self-trained belief saturates, so its lead alone does not identify errors.
CONFIDENCE_OFFSETS = (0.01, 6.0, 0.01, 9.0)
CONFIDENCE_WEIGHTS = (0.32, 1.05, -0.32, -0.88)
CONFIDENCE_BIAS = 0.4
# A turn adds at most MAX_NOVELTY_INCREMENT, so a name or an address cannot end a topic.
MAX_NOVELTY_PER_TOKEN = 0.3
MAX_NOVELTY_INCREMENT = 3.0
NOVELTY_THRESHOLD = 7.0
MAX_NOVELTY = 9.0


@dataclass(frozen=True, kw_only=True)
class TopicFilterConfig(NetworkConfig):
    """The sizes of `TopicFilter`. The last label is "no topic"."""

    keyword_form_count: int
    phrase_count: int
    phrase_length: int
    term_word_count: int = 0
    pair_count: int = 0
    pair_slot_count: int = 1
    unlisted_count: int = 0

    @property
    def topic_count(self) -> int:
        """The number of listed topics."""
        return self.num_labels - 1

    @property
    def state_count(self) -> int:
        """The number of HMM states."""
        return self.topic_count + self.unlisted_count

    @property
    def has_terms(self) -> bool:
        """Whether the network was trained on transcripts."""
        return self.term_word_count > 0


class SpeakerWeights(NamedTuple):
    """The coefficients for a turn's speaker. Every field is [..., 1]."""

    salience_bias: Tensor
    switch_bias: Tensor
    seed_switch_logit: Tensor  # per unit of seed strength
    term_gain: Tensor
    seed_gain: Tensor
    base_weight: Tensor  # of the evidence in a turn without salience
    salience_weight: Tensor
    decision_bonus: Tensor


class TurnScores(NamedTuple):
    """The HMM's inputs for each turn."""

    log_likelihoods: Tensor  # [..., states]
    switch_logit: Tensor  # [..., 1], that the turn redraws its state uniformly
    seed_scores: Tensor  # [..., topics], weighted by speaker and salience


class TopicFilter(nn.Module):
    """A causal topic classifier. Without transcripts it has no terms, and the topic list alone decides.

    The state is the belief, the segment vector, the previous label plus 1, and an accumulator. The segment vector is a
    decaying sum of seed scores. The accumulator is the novelty sum; without terms, it is positive once a requester has
    used a keyword.
    """

    responder_table: Tensor  # 1 for a responder, by role ID and `SpeakerTransition`
    evidence_weights: Tensor  # `base_weight` and `salience_weight`, for a requester and for a responder
    is_request_word: Tensor  # by token ID; only without terms
    term_novelty: Tensor  # the log-likelihood ratio of an unseen subject against the training transcripts

    def __init__(self, config: TopicFilterConfig) -> None:
        super().__init__()
        self.config = config
        self.seed_encoder = SeedEncoder(
            vocab_size=config.vocab_size,
            topic_count=config.topic_count,
            keyword_form_count=config.keyword_form_count,
            phrase_count=config.phrase_count,
            phrase_length=config.phrase_length,
        )
        self.term_index = TermIndex(config.term_word_count, config.pair_count, config.pair_slot_count)
        self.term_weights = nn.Parameter(torch.zeros(self.term_index.term_count, config.state_count + CONTROL_COUNT))
        self.speaker_controls = nn.Parameter(torch.zeros(2, 5))  # the first fields of `SpeakerWeights`
        self.register_buffer("evidence_weights", torch.zeros(2, 2))
        self.register_buffer("responder_table", torch.zeros(config.num_roles + 1, len(SpeakerTransition)))
        self.register_buffer("term_novelty", torch.zeros(config.term_word_count, 1))
        if not config.has_terms:
            self.register_buffer("is_request_word", torch.zeros(config.vocab_size, 1))
        self.term_sizes = [config.state_count, 1, 1]
        self._state_sizes = [config.state_count, config.topic_count, 1, 1]
        self.state_size = sum(self._state_sizes)

    def encode(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to seed scores, decisions, an accumulator input, and term features or a request score."""
        evidence = self.seed_encoder(tokens)
        if not self.config.has_terms:
            max_hits = evidence.hits.amax(-1, keepdim=True)
            request_score = functional.embedding(tokens, REQUEST_SCORE * self.is_request_word).sum(1)
            return torch.cat([evidence.scores, evidence.decisions, max_hits, request_score], -1)
        terms, novelty, token_counts = self._sum_terms(tokens).split([sum(self.term_sizes), 1, 1], -1)
        novelty = novelty.minimum(MAX_NOVELTY_PER_TOKEN * token_counts).clamp(max=MAX_NOVELTY_INCREMENT)
        return torch.cat([evidence.scores, evidence.decisions, novelty, terms * compute_length_scale(token_counts)], -1)

    def predict_turn(self, features: Tensor, speakers: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Process one turn of B conversations. Return the labels [B], their confidences [B] and the next state."""
        config = self.config
        topic_count = config.topic_count
        other_sizes = self.term_sizes if config.has_terms else [1]
        seed_scores, decisions, increment, *terms = features.split([topic_count, topic_count, 1, *other_sizes], -1)
        belief, segment, previous, accumulator = state.split(self._state_sizes, -1)
        table = self.build_speaker_table()[self.responder_table.flatten().long()]
        rows = (speakers * torch.tensor([len(SpeakerTransition), 1])).sum(-1)
        speaker = SpeakerWeights(*functional.embedding(rows, table).split(1, -1))

        bonus = speaker.decision_bonus * decisions
        if not config.has_terms:
            # Only transcripts show which keywords also occur in later stages, so a later keyword needs a request word.
            request_score = terms.pop()
            bonus = torch.where(accumulator > request_score, 0.0, bonus)
        max_bonus = bonus.amax(-1, keepdim=True)
        turn = self.score_turns(seed_scores, terms, speaker, bonus)
        belief = update_belief(belief, turn.log_likelihoods, turn.switch_logit)
        probabilities = self.merge_unlisted(belief)
        is_previous = torch.arange(1.0, topic_count + 2) == previous
        label_scores = torch.where(is_previous, HYSTERESIS * probabilities, probabilities)
        label = (label_scores + functional.pad(bonus, (0, 1))).argmax(-1, keepdim=True)

        max_score = turn.log_likelihoods.amax(-1, keepdim=True) + DECISION_NULL_FACTOR * max_bonus
        null_logit = torch.where(previous == 0, OPENING_LOGIT_SCALE * (MIN_OPENING_SCORE - max_score), -1.0)
        is_null = null_logit > 0
        current = torch.where(is_null, 0.0, label + 1.0)
        segment = torch.where(current == previous, SEGMENT_DECAY, SEGMENT_CARRY_OVER) * segment + turn.seed_scores
        if config.has_terms:
            # A CUSUM test for a subject that the training transcripts lack. It leaves the belief as it is.
            accumulator = (accumulator + increment - max_score).clamp(0.0, MAX_NOVELTY)
            null_logit = null_logit.maximum(accumulator - NOVELTY_THRESHOLD)
            is_null = null_logit > 0
        else:
            accumulator = accumulator.maximum(speaker.decision_bonus * increment)

        logit = torch.where(is_null, null_logit, _compute_confidence_logit(probabilities, segment, label))
        next_state = torch.cat([belief, segment, current, accumulator], -1)
        return torch.where(is_null, topic_count, label).squeeze(-1), logit.sigmoid().squeeze(-1), next_state

    def build_speaker_table(self) -> Tensor:
        """Return the fields of `SpeakerWeights` as columns, in a requester's row and a responder's."""
        return torch.cat([self.speaker_controls, self.evidence_weights, torch.tensor([[DECISION_BONUS], [0.0]])], -1)

    def score_turns(
        self, seed_scores: Tensor, terms: list[Tensor], speaker: SpeakerWeights, bonus: Tensor | float = 0.0
    ) -> TurnScores:
        """Score turns from `seed_scores` and from `terms`, which are state scores, salience and switch logits."""
        switch_logit = speaker.switch_bias + speaker.seed_switch_logit * compute_strength(seed_scores)
        if not terms:
            seed_scores = speaker.base_weight * seed_scores
            return TurnScores(seed_scores + bonus, switch_logit, seed_scores)
        term_scores, salience_logit, term_switch_logit = terms
        weight = speaker.base_weight + speaker.salience_weight * (speaker.salience_bias + salience_logit).sigmoid()
        seed_scores = weight * seed_scores
        scores = functional.pad(speaker.seed_gain * seed_scores + bonus, (0, self.config.unlisted_count))
        switch_logit = (switch_logit + term_switch_logit).clamp(-MAX_SWITCH_LOGIT, MAX_SWITCH_LOGIT)
        return TurnScores(scores + weight * speaker.term_gain * term_scores, switch_logit, seed_scores)

    def merge_unlisted(self, belief: Tensor) -> Tensor:
        """Map `belief` [..., states] to label probabilities [..., num_labels]."""
        if not self.config.unlisted_count:
            return functional.pad(belief, (0, 1))
        listed, unlisted = belief.split([self.config.topic_count, self.config.unlisted_count], -1)
        return torch.cat([listed, unlisted.sum(-1, keepdim=True)], -1)

    def _sum_terms(self, tokens: Tensor) -> Tensor:
        """Return the sums of `term_weights`, of `term_novelty` and of 1 for each word, with one table lookup."""
        is_word = torch.arange(self.config.term_word_count)[:, None] != PAD_ID
        word_columns = functional.pad(
            torch.cat([self.term_novelty, is_word.float()], 1), (0, 0, 0, self.config.pair_count)
        )
        return functional.embedding(self.term_index(tokens), torch.cat([self.term_weights, word_columns], 1)).sum(1)


def compute_strength(scores: Tensor) -> Tensor:
    """Map `scores` [..., N] to their maximum, squashed below 1, as [..., 1]."""
    return (scores.amax(-1, keepdim=True) / STRENGTH_SCALE).tanh()


def update_belief(belief: Tensor, log_likelihoods: Tensor, switch_logit: Tensor) -> Tensor:
    """Advance the forward filter's `belief` [B, states] by one turn. A belief of zeros acts as a uniform one."""
    prior = belief + (switch_logit - math.log(belief.shape[-1])).exp()
    return (prior.log() + log_likelihoods).softmax(-1)


def _compute_confidence_logit(probabilities: Tensor, segment: Tensor, label: Tensor) -> Tensor:
    """Return the confidence logit of `label` [B, 1], from its lead in `probabilities` and in `segment`."""
    is_label = torch.arange(probabilities.shape[-1]) == label
    values = torch.cat([probabilities, functional.pad(segment, (0, 1))], -1).unflatten(-1, (2, -1))
    own_values = torch.where(is_label[:, None], values, 0.0)
    leads = torch.cat([own_values, values - own_values], 1).amax(-1)  # [B, 4]
    terms = (leads + torch.tensor(CONFIDENCE_OFFSETS)).log() * torch.tensor(CONFIDENCE_WEIGHTS)
    return terms.sum(-1, keepdim=True) + CONFIDENCE_BIAS
