"""The base network and the layers that several networks share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.features.speakers import SpeakerTransition
from models.features.tokenization import PAD_ID

# Maps (turn index, logits [B, labels]) to the labels [B] on which the next turn is conditioned.
type DecodingStrategy = Callable[[int, Tensor], Tensor]

MASK_VALUE = -1e4  # added at padding positions; finite in float16


def decode_greedy(turn_index: int, logits: Tensor) -> Tensor:
    """Select the label with the highest logit."""
    return logits.argmax(-1)


def build_token_mask(tokens: Tensor) -> Tensor:
    """Return a float mask [B, L, 1] that is 0 at padding and 1 elsewhere."""
    return (tokens != PAD_ID).float().unsqueeze(-1)


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The sizes that depend on the training corpus. They are 0 in a preset."""

    vocab_size: int = 0
    num_labels: int = 0
    num_roles: int = 0


class ParameterGroups(NamedTuple):
    """A partition of a network's parameters by how they are optimized."""

    hidden_matrices: list[nn.Parameter]
    pretrained: list[nn.Parameter]
    others: list[nn.Parameter]


class Network(nn.Module):
    """A causal turn classifier: `encode` reads each utterance alone, and `step` advances the conversations."""

    state_size: int

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(()))

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return self.temperature.device

    def encode(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to features [B, F], or to [B, L, F] if `step` attends over tokens."""
        raise NotImplementedError

    def step(
        self, features: Tensor, speakers: Tensor, state: Tensor, decode: DecodingStrategy = decode_greedy
    ) -> tuple[Tensor, Tensor]:
        """Process T turns in order.

        Args:
            features: The output of `encode` for each turn, [T, B, ...].
            speakers: The role ID and `SpeakerTransition` of each turn, [T, B, 2].
            state: [B, state_size]; all zeros at the start of a conversation.
            decode: Selects the label on which the following turn is conditioned.

        Returns:
            The logits [T, B, num_labels] and the next state.
        """
        raise NotImplementedError

    def advance(self, features: Tensor, speakers: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Process one turn greedily, as serving does. The arguments and results are those of `step` without T."""
        logits, state = self.step(features[None], speakers[None], state)
        return logits.squeeze(0), state

    def get_hidden_layers(self) -> list[nn.Module]:
        """Return the layers whose weight matrices belong to `ParameterGroups.hidden_matrices`."""
        raise NotImplementedError

    def get_pretrained_layers(self) -> list[nn.Module]:
        """Return the layers whose parameters belong to `ParameterGroups.pretrained`."""
        return []

    def get_parameter_groups(self) -> ParameterGroups:
        """Assign each parameter to exactly one group, according to the declared layers."""
        hidden = set(nn.ModuleList(self.get_hidden_layers()).parameters())
        pretrained = set(nn.ModuleList(self.get_pretrained_layers()).parameters())
        groups = ParameterGroups(hidden_matrices=[], pretrained=[], others=[])
        for parameter in self.parameters():
            if parameter in pretrained:
                groups.pretrained.append(parameter)
            elif parameter in hidden and parameter.dim() == 2:
                groups.hidden_matrices.append(parameter)
            else:
                groups.others.append(parameter)
        return groups


class TokenEmbedding(nn.Embedding):
    """Token embeddings with one dropout mask per utterance, which is much cheaper to sample than one per token."""

    def __init__(self, vocab_size: int, embedding_size: int, dropout: float) -> None:
        super().__init__(vocab_size, embedding_size, padding_idx=PAD_ID, sparse=True)
        self.dropout = dropout
        nn.init.normal_(self.weight[PAD_ID + 1 :], std=0.1)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to [B, L, embedding_size]."""
        embeddings = super().forward(tokens)
        if not self.training:
            return embeddings
        return embeddings * functional.dropout(torch.ones_like(embeddings[:, :1]), self.dropout)


class SpeakerEmbedding(nn.Embedding):
    """One embedding per pair of role and `SpeakerTransition`. Role ID 0 is an unknown role."""

    def __init__(self, num_roles: int, embedding_size: int) -> None:
        super().__init__((num_roles + 1) * len(SpeakerTransition), embedding_size)
        nn.init.normal_(self.weight, std=0.1)

    def forward(self, speakers: Tensor) -> Tensor:
        """Map `speakers` [..., 2] to [..., embedding_size]."""
        role_ids = speakers[..., 0]
        transitions = speakers[..., 1]
        return super().forward(role_ids * len(SpeakerTransition) + transitions)

    def get_rows_by_role(self) -> Tensor:
        """Return a view of the weights as [num_roles + 1, transitions, embedding_size]."""
        return self.weight.unflatten(0, (-1, len(SpeakerTransition)))


class ConvolutionalEncoder(nn.Module):
    """Token embeddings followed by a causal convolution and a ReLU."""

    def __init__(
        self, vocab_size: int, embedding_size: int, hidden_size: int, kernel_size: int, dropout: float
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.token_embedding = TokenEmbedding(vocab_size, embedding_size, dropout)
        self.convolution = nn.Linear(kernel_size * embedding_size, hidden_size)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to [B, L, hidden_size]. The output is non-negative, and 0 at padding."""
        embeddings = self.token_embedding(tokens)
        shifted = [functional.pad(embeddings[:, :-shift], (0, 0, shift, 0)) for shift in range(1, self.kernel_size)]
        return self.convolution(torch.cat([embeddings, *shifted], -1)).relu() * (tokens != PAD_ID).unsqueeze(-1)


class AttentionScorer(nn.Linear):
    """Additive attention weights over the tokens of an utterance (eq. 5 and 6 of Tran et al.)."""

    def __init__(self, attention_size: int) -> None:
        super().__init__(attention_size, 1, bias=False)

    def forward(self, keys: Tensor, is_padding: Tensor) -> Tensor:
        """Map `keys` [B, L, attention_size] and `is_padding` [B, L] to weights [B, L]."""
        return super().forward(keys.tanh()).squeeze(-1).masked_fill(is_padding, MASK_VALUE).softmax(-1)


class TurnLSTM(nn.Module):
    """An LSTM over turns. Its state is one tensor [B, 2 * hidden_size]: the hidden state, then the cell state."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.state_size = 2 * hidden_size
        self.lstm = nn.LSTM(input_size, hidden_size)
        nn.init.ones_(self.lstm.bias_hh_l0[hidden_size : 2 * hidden_size])  # the forget gate

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Map `inputs` [T, B, input_size] to the outputs [T, B, hidden_size] and the next state."""
        hidden, cell = state.unsqueeze(0).split(self.lstm.hidden_size, -1)
        outputs, (hidden, cell) = self.lstm(inputs, (hidden.contiguous(), cell.contiguous()))
        return outputs, torch.cat([hidden, cell], -1).squeeze(0)

    def advance(self, inputs: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next hidden state and cell state, given one turn's `inputs` [B, input_size]."""
        _, (hidden, cell) = self.lstm(inputs[None], (hidden[None].contiguous(), cell[None].contiguous()))
        return hidden.squeeze(0), cell.squeeze(0)
