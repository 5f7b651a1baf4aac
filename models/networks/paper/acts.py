"""The hierarchical attention RNN of Tran, Zukerman and Haffari (2017). Equation numbers are the paper's."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.networks.acts import BaseActNetwork
from models.networks.layers import (
    AttentionScorer,
    DecodingStrategy,
    NetworkConfig,
    TokenEmbedding,
    TurnLSTM,
    build_token_mask,
    decode_greedy,
)


@dataclass(frozen=True, kw_only=True)
class PaperActNetworkConfig(NetworkConfig):
    """The hyperparameters of `PaperActNetwork`. Each boolean is one of the paper's ablations."""

    embedding_size: int = 250
    hidden_size: int = 160  # must equal embedding_size without the utterance RNN
    attention_size: int = 180
    conversation_size: int = 250
    dropout: float = 0.5
    utterance_rnn: bool = True  # off in eq. 9
    act_to_attention: bool = True  # off in eq. 10
    state_to_attention: bool = True  # off in eq. 11
    conversation_rnn: bool = True  # off in eq. 12
    act_to_output: bool = False  # on in eq. 13


class PreviousActEmbedding(nn.Embedding):
    """A zero-initialized embedding of the previous act's ID plus 1. Row 0 is the start of a conversation."""

    def __init__(self, num_labels: int, embedding_size: int) -> None:
        super().__init__(num_labels + 1, embedding_size)

    def reset_parameters(self) -> None:
        """Set every weight to 0."""
        nn.init.zeros_(self.weight)


class PaperActNetwork(BaseActNetwork):
    """An LSTM over tokens, attention that is conditioned on the conversation, and an LSTM over turns.

    The state is the turn LSTM's state and the previous act's ID plus 1. Speakers are ignored.
    """

    config: PaperActNetworkConfig

    def __init__(self, config: PaperActNetworkConfig) -> None:
        super().__init__(config)
        self.token_embedding = TokenEmbedding(config.vocab_size, config.embedding_size, config.dropout)
        if config.utterance_rnn:
            self.token_lstm = nn.LSTM(config.embedding_size, config.hidden_size, batch_first=True)
        self.key_projection = nn.Linear(config.embedding_size, config.attention_size)
        self.attention_scorer = AttentionScorer(config.attention_size)
        if config.state_to_attention:
            self.state_query = nn.Linear(config.conversation_size, config.attention_size, bias=False)
        if config.act_to_attention:
            self.act_query = PreviousActEmbedding(config.num_labels, config.attention_size)
        if config.act_to_output:
            self.act_logits = PreviousActEmbedding(config.num_labels, config.num_labels)
        self.turn_lstm = TurnLSTM(config.hidden_size, config.conversation_size)
        self.classifier = nn.Linear(config.conversation_size, config.num_labels)
        self.dropout = nn.Dropout(config.dropout)
        self.state_size = self.turn_lstm.state_size + 1

    def get_hidden_layers(self) -> list[nn.Module]:
        """Return the LSTMs."""
        return [self.token_lstm, self.turn_lstm] if self.config.utterance_rnn else [self.turn_lstm]

    def encode(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to each token's attention key, hidden vector and mask, concatenated as [B, L, F]."""
        embeddings = self.token_embedding(tokens)  # eq. 2
        hidden = self.token_lstm(embeddings)[0] if self.config.utterance_rnn else embeddings  # eq. 3
        return torch.cat([self.key_projection(embeddings), hidden, build_token_mask(tokens).to(hidden.dtype)], -1)

    def step(
        self, features: Tensor, speakers: Tensor, state: Tensor, decode: DecodingStrategy = decode_greedy
    ) -> tuple[Tensor, Tensor]:
        """Process the turns one by one, since each turn's attention depends on the previous turn."""
        lstm_state, previous_act = self._split_state(state)
        logits = []
        for turn_index, turn_features in enumerate(features):
            attention, hidden = self._attend_to_tokens(turn_features, lstm_state, previous_act)
            utterance = (attention @ hidden).transpose(0, 1)  # eq. 4, as [1, B, hidden_size]
            if not self.config.conversation_rnn:
                lstm_state = torch.zeros_like(lstm_state)
            context, lstm_state = self.turn_lstm(self.dropout(utterance), lstm_state)  # eq. 7
            turn_logits = self.classifier(self.dropout(context))  # eq. 8
            if self.config.act_to_output:
                turn_logits = turn_logits + self.act_logits(previous_act)
            logits.append(turn_logits)
            previous_act = decode(turn_index, turn_logits[0]) + 1
        return torch.cat(logits), torch.cat([lstm_state, previous_act.unsqueeze(-1).to(lstm_state.dtype)], -1)

    def compute_attention(self, features: Tensor, state: Tensor) -> Tensor:
        """Return the attention weights [B, L] that `step` applies to one turn's `features` [B, L, F] in `state`."""
        attention, _ = self._attend_to_tokens(features, *self._split_state(state))
        return attention.squeeze(1)

    def _split_state(self, state: Tensor) -> tuple[Tensor, Tensor]:
        return state[:, :-1], state[:, -1].long()

    def _attend_to_tokens(self, features: Tensor, lstm_state: Tensor, previous_act: Tensor) -> tuple[Tensor, Tensor]:
        """Return the attention weights [B, 1, L] and the hidden vectors [B, L, hidden_size] of one turn."""
        config = self.config
        keys, hidden, mask = features.split([config.attention_size, config.hidden_size, 1], -1)
        if config.state_to_attention:
            keys = keys + self.state_query(lstm_state[:, : config.conversation_size]).unsqueeze(1)
        if config.act_to_attention:
            keys = keys + self.act_query(previous_act).unsqueeze(1)
        return self.attention_scorer(keys, mask.squeeze(-1) == 0).unsqueeze(1), hidden  # eq. 5 and 6
