"""The policy of Takanobu et al. (2018), whose equations are cited, and the topic network of format 1 bundles."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.networks.layers import (
    ConvolutionalEncoder,
    DecodingStrategy,
    Network,
    NetworkConfig,
    SpeakerEmbedding,
    TurnLSTM,
    decode_greedy,
)
from models.networks.lexical import BagOfWordsScorer, OutOfDomainDetector

# Beyond this length the segment mean is an exponential moving average, whose updates float16 can still represent.
MAX_SEGMENT_LENGTH = 256
PERSISTENCE_LOGIT = 3.0
KERNEL_SIZE = 2
SPEAKER_EMBEDDING_SIZE = 8


@dataclass(frozen=True, kw_only=True)
class TopicNetworkConfig(NetworkConfig):
    """The hyperparameters of `TopicNetwork`. The last label is "no topic"."""

    keyword_phrases: list[list[int]] = field(default_factory=list)  # token IDs of each multi-token keyword
    embedding_size: int = 32
    hidden_size: int = 64
    conversation_size: int = 48
    topic_embedding_size: int = 16
    dropout: float = 0.1
    detect_out_of_domain: bool = False


class SegmentState(NamedTuple):
    """The current topic segment of each conversation."""

    mean: Tensor  # [B, conversation_size], of the segment's hidden vectors
    length: Tensor  # [B, 1]
    topic: Tensor  # [B, 1], the topic's ID plus 1 as a float; 0 before the first turn

    def get_topic_rows(self) -> Tensor:
        """Return `topic` as integer indices [B]."""
        return self.topic.squeeze(-1).long()

    def add_turn(self, hidden: Tensor, topic_ids: Tensor) -> SegmentState:
        """Return the state after a turn with `hidden` [B, conversation_size]. A new topic starts a new segment."""
        topic = topic_ids.unsqueeze(-1).to(self.topic.dtype) + 1
        length = (torch.where(topic == self.topic, self.length, 0) + 1).clamp(max=MAX_SEGMENT_LENGTH).detach()
        return SegmentState(self.mean + (hidden - self.mean) / length, length, topic)


class TopicPolicy(nn.Module):
    """Scores the topics from a turn's hidden vector, the previous topic and the segment mean.

    With `hidden_size` 0 it is linear, as in eq. 3. The authors' code adds a hidden layer of ELU units.
    """

    def __init__(
        self,
        num_labels: int,
        conversation_size: int,
        topic_embedding_size: int,
        dropout: float,
        *,
        bias: bool,
        hidden_size: int = 0,
    ) -> None:
        super().__init__()
        self.state_sizes = [conversation_size, 1, 1]  # of the fields of `SegmentState`
        input_size = 2 * conversation_size + topic_embedding_size
        self.topic_embedding = nn.Embedding(num_labels + 1, topic_embedding_size, padding_idx=0)
        self.hidden_layer = nn.Linear(input_size, hidden_size) if hidden_size else None
        self.classifier = nn.Linear(hidden_size or input_size, num_labels, bias=bias)
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, segment: SegmentState) -> Tensor:
        """Map `hidden` [..., conversation_size], and the `segment` before each turn, to logits [..., num_labels]."""
        inputs = torch.cat([hidden, self.topic_embedding(segment.get_topic_rows()), segment.mean], -1)  # eq. 2
        if self.hidden_layer:
            inputs = functional.elu(self.hidden_layer(inputs))
        return self.classifier(self.dropout(inputs))  # eq. 3


class TopicNetwork(Network):
    """A convolution and an LSTM over turns, whose policy adds lexical scores and a bias towards the previous topic.

    Release 0.2.0 trained it; `TopicFilter` has replaced it. The state is the LSTM state, the
    `SegmentState`, and the out-of-domain CUSUM if that is enabled.
    """

    config: TopicNetworkConfig

    def __init__(self, config: TopicNetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.token_encoder = ConvolutionalEncoder(
            config.vocab_size, config.embedding_size, config.hidden_size, KERNEL_SIZE, config.dropout
        )
        self.turn_lstm = TurnLSTM(config.hidden_size + SPEAKER_EMBEDDING_SIZE, config.conversation_size)
        self.policy = TopicPolicy(
            config.num_labels, config.conversation_size, config.topic_embedding_size, config.dropout, bias=True
        )
        nn.init.zeros_(self.policy.classifier.weight)
        self.lexical_scorer = BagOfWordsScorer(config.vocab_size, config.num_labels, config.keyword_phrases)
        self.speaker_embedding = SpeakerEmbedding(config.num_roles, SPEAKER_EMBEDDING_SIZE)
        self.persistence_gate = nn.Linear(config.conversation_size, 1)
        # Indexed by `SegmentState.topic`. Before the first turn, the previous topic is "no topic".
        one_hot = torch.eye(config.num_labels)[[-1, *range(config.num_labels)]]
        self.register_buffer("previous_topic_one_hot", one_hot, persistent=False)
        if config.detect_out_of_domain:
            self.out_of_domain_detector = OutOfDomainDetector(
                config.vocab_size, config.num_labels, config.keyword_phrases
            )
        cusum_size = 1 if config.detect_out_of_domain else 0
        self._state_sizes = [self.turn_lstm.state_size, *self.policy.state_sizes, cusum_size]
        self.state_size = sum(self._state_sizes)

    @property
    def _is_detector_active(self) -> bool:
        """The detector is off in training mode, so that the policy learns without being overridden."""
        return self.config.detect_out_of_domain and not self.training

    def get_hidden_layers(self) -> list[nn.Module]:
        """Return the convolution and the LSTM."""
        return [self.token_encoder.convolution, self.turn_lstm]

    def encode(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to the utterance vector, the lexical logits and any CUSUM increments, as [B, F]."""
        parts = [self.token_encoder(tokens).amax(1), self.lexical_scorer(tokens)]
        if self._is_detector_active:
            parts.append(self.out_of_domain_detector.compute_increments(tokens))
        return torch.cat(parts, -1)

    def step(
        self, features: Tensor, speakers: Tensor, state: Tensor, decode: DecodingStrategy = decode_greedy
    ) -> tuple[Tensor, Tensor]:
        """Run the LSTM, the policy and the out-of-domain detector over T turns."""
        lstm_state, *segment_fields, cusum = state.split(self._state_sizes, -1)
        hidden_size = self.config.hidden_size
        utterances = features[..., :hidden_size]
        lexical_logits = features[..., hidden_size : hidden_size + self.config.num_labels]
        hidden, lstm_state = self.turn_lstm(torch.cat([utterances, self.speaker_embedding(speakers)], -1), lstm_state)
        logits, segment = self._advance_policy(hidden, lexical_logits, SegmentState(*segment_fields), decode)
        if self._is_detector_active:
            increments = features[..., -self.config.num_labels :]
            logits, cusum = self.out_of_domain_detector(logits, increments, cusum)
        return logits, torch.cat([lstm_state, *segment, cusum], -1)

    def _advance_policy(
        self, hidden_by_turn: Tensor, lexical_logits_by_turn: Tensor, segment: SegmentState, decode: DecodingStrategy
    ) -> tuple[Tensor, SegmentState]:
        logits = []
        for turn_index, (hidden, lexical_logits) in enumerate(zip(hidden_by_turn, lexical_logits_by_turn, strict=True)):
            turn_logits = self.policy(hidden, segment) + lexical_logits
            persistence = PERSISTENCE_LOGIT * (1 + self.persistence_gate(hidden))
            previous_topic = functional.embedding(segment.get_topic_rows(), self.previous_topic_one_hot)
            turn_logits = turn_logits + persistence * previous_topic
            logits.append(turn_logits)
            segment = segment.add_turn(hidden, decode(turn_index, turn_logits))
        return torch.stack(logits), segment
