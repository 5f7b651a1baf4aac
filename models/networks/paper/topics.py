"""The hierarchical LSTM and policy network of Takanobu et al. (2018)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.features.tokenization import PAD_ID
from models.networks.layers import DecodingStrategy, Network, NetworkConfig, TokenEmbedding, TurnLSTM, decode_greedy
from models.networks.topics import SegmentState, TopicPolicy

MIN_LSTM_OUTPUT = -1.0


@dataclass(frozen=True, kw_only=True)
class PaperTopicNetworkConfig(NetworkConfig):
    """The hyperparameters of `PaperTopicNetwork`. The defaults are the printed equations, as release 0.2.0 stored."""

    embedding_size: int = 100
    hidden_size: int = 200
    conversation_size: int = 100
    topic_embedding_size: int = 100
    dropout: float = 0.5
    max_pooling: bool = False  # over the token LSTMs' outputs, instead of their final outputs
    policy_hidden_size: int = 0


class BidirectionalLSTMEncoder(nn.Module):
    """Concatenates the final or max-pooled outputs of a forward and a backward LSTM. Padding does not affect them."""

    def __init__(self, embedding_size: int, hidden_size: int, *, max_pooling: bool) -> None:
        super().__init__()
        self.max_pooling = max_pooling
        self.forward_lstm = nn.LSTM(embedding_size, hidden_size // 2, batch_first=True)
        self.backward_lstm = nn.LSTM(embedding_size, hidden_size // 2, batch_first=True)

    def forward(self, embeddings: Tensor, tokens: Tensor) -> Tensor:
        """Map `embeddings` [B, L, embedding_size] of `tokens` [B, L] to [B, hidden_size]."""
        mask = (tokens != PAD_ID).unsqueeze(-1).long()
        lengths = mask.sum(1, keepdim=True)
        reversed_indices = (lengths - mask.cumsum(1)).expand_as(embeddings)
        forward_outputs, _ = self.forward_lstm(embeddings)
        backward_outputs, _ = self.backward_lstm(embeddings.gather(1, reversed_indices))
        outputs = torch.cat([forward_outputs, backward_outputs], -1)
        if self.max_pooling:
            return outputs.masked_fill(mask == 0, MIN_LSTM_OUTPUT).max(1).values
        last_indices = (lengths - 1).clamp(min=0).expand(-1, 1, outputs.shape[2])
        return outputs.gather(1, last_indices).squeeze(1)


class PaperTopicNetwork(Network):
    """A bidirectional LSTM over tokens, an LSTM over turns, and the policy.

    The state is the turn LSTM's state and the `SegmentState`. Speakers are ignored.
    """

    config: PaperTopicNetworkConfig

    def __init__(self, config: PaperTopicNetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.token_embedding = TokenEmbedding(config.vocab_size, config.embedding_size, config.dropout)
        self.utterance_encoder = BidirectionalLSTMEncoder(
            config.embedding_size, config.hidden_size, max_pooling=config.max_pooling
        )
        self.turn_lstm = TurnLSTM(config.hidden_size, config.conversation_size)
        self.policy = TopicPolicy(
            config.num_labels,
            config.conversation_size,
            config.topic_embedding_size,
            config.dropout,
            bias=False,
            hidden_size=config.policy_hidden_size,
        )
        self._state_sizes = [self.turn_lstm.state_size, *self.policy.state_sizes]
        self.state_size = sum(self._state_sizes)

    def get_hidden_layers(self) -> list[nn.Module]:
        """Return the LSTMs."""
        return [self.utterance_encoder, self.turn_lstm]

    def encode(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to utterance vectors [B, hidden_size]."""
        return self.utterance_encoder(self.token_embedding(tokens), tokens)

    def step(
        self, features: Tensor, speakers: Tensor, state: Tensor, decode: DecodingStrategy = decode_greedy
    ) -> tuple[Tensor, Tensor]:
        """Run the turn LSTM and the policy over T turns."""
        lstm_state, *segment_fields = state.split(self._state_sizes, -1)
        segment = SegmentState(*segment_fields)
        hidden_by_turn, lstm_state = self.turn_lstm(features, lstm_state)
        logits = []
        for turn_index, hidden in enumerate(hidden_by_turn):
            turn_logits = self.policy(hidden, segment)
            logits.append(turn_logits)
            segment = segment.add_turn(hidden, decode(turn_index, turn_logits))
        return torch.stack(logits), torch.cat([lstm_state, *segment], -1)
