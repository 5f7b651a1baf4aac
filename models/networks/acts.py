"""The dialogue act network of the `default` and `accurate` presets."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.features.speakers import SpeakerTransition
from models.features.tokenization import PAD_ID
from models.networks.layers import (
    MASK_VALUE,
    AttentionScorer,
    ConvolutionalEncoder,
    DecodingStrategy,
    Network,
    NetworkConfig,
    SpeakerEmbedding,
    TurnLSTM,
    decode_greedy,
)
from models.networks.pretrained import PretrainedEncoder

CONTRAST_DECAY = 0.95
CONTRAST_GAIN = 0.25
_SPEAKER_SIGNS = {
    SpeakerTransition.UNKNOWN: 0.0,
    SpeakerTransition.FIRST_TURN: 1.0,
    SpeakerTransition.FIRST_SPEAKER_CONTINUES: 1.0,
    SpeakerTransition.OTHER_SPEAKER_CONTINUES: -1.0,
    SpeakerTransition.CHANGE_TO_FIRST_SPEAKER: 1.0,
    SpeakerTransition.CHANGE_TO_OTHER_SPEAKER: -1.0,
}


@dataclass(frozen=True, kw_only=True)
class ActNetworkConfig(NetworkConfig):
    """The hyperparameters of `ActNetwork`."""

    transformer_config: dict[str, Any] | None = None  # if set, a pretrained transformer replaces the convolution
    embedding_size: int = 64
    kernel_size: int = 3
    hidden_size: int = 128
    attention_size: int = 16
    conversation_size: int = 128
    contrast_size: int = 16
    dropout: float = 0.25


class BaseActNetwork(Network):
    """The interface of every act network. `classifier` has one row per act."""

    classifier: nn.Linear

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config


class SpeakerContrast(nn.Module):
    """Identifies roles without names, from a moving average of the first speaker's style minus the others'."""

    def __init__(self, utterance_size: int, contrast_size: int) -> None:
        super().__init__()
        self.style_projection = nn.Linear(utterance_size, contrast_size)
        self.bias_projection = nn.Linear(contrast_size, utterance_size, bias=False)
        signs = torch.tensor([[_SPEAKER_SIGNS[transition]] for transition in sorted(SpeakerTransition)])
        self.register_buffer("signs", signs, persistent=False)

    def forward(self, utterances: Tensor, transitions: Tensor, contrast: Tensor) -> tuple[Tensor, Tensor]:
        """Return a bias for `utterances` [T, B, utterance_size] and the next `contrast` [B, contrast_size]."""
        signs = functional.embedding(transitions, self.signs)
        contrast_before_turn = []
        for style in self._compute_styles(utterances, signs):
            contrast_before_turn.append(contrast)
            contrast = CONTRAST_DECAY * contrast + style
        return self._compute_bias(torch.stack(contrast_before_turn), signs), contrast

    def advance(self, utterances: Tensor, transitions: Tensor, contrast: Tensor) -> tuple[Tensor, Tensor]:
        """Return the results of `forward` for one turn, without the T axis."""
        signs = functional.embedding(transitions, self.signs)
        return self._compute_bias(contrast, signs), CONTRAST_DECAY * contrast + self._compute_styles(utterances, signs)

    def _compute_styles(self, utterances: Tensor, signs: Tensor) -> Tensor:
        return CONTRAST_GAIN * signs * self.style_projection(utterances).tanh()

    def _compute_bias(self, contrast: Tensor, signs: Tensor) -> Tensor:
        return self.bias_projection(signs * contrast.tanh())


class ActNetwork(BaseActNetwork):
    """Attention and max pooling over tokens, speaker features, and an LSTM over turns with a skip connection.

    The state is the LSTM state, the speaker contrast, and the previous act's ID plus 1. No layer reads the previous
    act, but it is part of the stored state format.
    """

    config: ActNetworkConfig

    def __init__(self, config: ActNetworkConfig) -> None:
        super().__init__(config)
        if config.transformer_config:
            self.token_encoder = PretrainedEncoder(config.transformer_config)
        else:
            self.token_encoder = ConvolutionalEncoder(
                config.vocab_size, config.embedding_size, config.hidden_size, config.kernel_size, config.dropout
            )
        self.key_projection = nn.Linear(config.hidden_size, config.attention_size)
        self.attention_scorer = AttentionScorer(config.attention_size)
        self.pooling_projection = nn.Linear(2 * config.hidden_size, config.conversation_size)
        self.speaker_embedding = SpeakerEmbedding(config.num_roles, config.conversation_size)
        self.speaker_contrast = SpeakerContrast(config.conversation_size, config.contrast_size)
        self.skip_projection = nn.Linear(2 * config.conversation_size, config.conversation_size)
        self.turn_lstm = TurnLSTM(config.conversation_size, config.conversation_size)
        self.classifier = nn.Linear(config.conversation_size, config.num_labels)
        self.dropout = nn.Dropout(config.dropout)
        self._state_sizes = [self.turn_lstm.state_size, config.contrast_size, 1]
        self.state_size = sum(self._state_sizes)

    def get_hidden_layers(self) -> list[nn.Module]:
        """Return the convolution, if there is one, the LSTM and the two projections around it."""
        layers = [self.pooling_projection, self.turn_lstm, self.skip_projection]
        return layers if self.config.transformer_config else [self.token_encoder.convolution, *layers]

    def get_pretrained_layers(self) -> list[nn.Module]:
        """Return the transformer, if there is one."""
        return [self.token_encoder] if self.config.transformer_config else []

    def get_step_layers(self) -> list[nn.Module]:
        """Return the layers that `step` runs."""
        return [
            self.speaker_embedding,
            self.speaker_contrast,
            self.turn_lstm,
            self.skip_projection,
            self.classifier,
            self.dropout,
        ]

    def encode(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to utterance vectors [B, conversation_size]."""
        utterances, _ = self.encode_with_attention(tokens)
        return utterances

    def encode_with_attention(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the utterance vectors and the attention weights [B, L]."""
        hidden = self.token_encoder(tokens)  # [B, L, hidden_size]
        is_padding = tokens == PAD_ID
        attention = self.attention_scorer(self.key_projection(hidden), is_padding)
        attention_pooled = (attention.unsqueeze(1) @ hidden).squeeze(1)
        if self.config.transformer_config:  # the convolution's padding is already at the minimum, 0
            hidden = hidden + is_padding.unsqueeze(-1).to(hidden.dtype) * MASK_VALUE
        pooled = torch.cat([attention_pooled, hidden.amax(1)], -1)
        return self.pooling_projection(self.dropout(pooled)), attention

    def step(
        self, features: Tensor, speakers: Tensor, state: Tensor, decode: DecodingStrategy = decode_greedy
    ) -> tuple[Tensor, Tensor]:
        """Process all T turns in one pass, since no turn depends on the act predicted for an earlier one."""
        lstm_state, contrast, _ = state.split(self._state_sizes, -1)
        speaker_bias, contrast = self.speaker_contrast(features, speakers[..., 1], contrast)
        utterances = self._add_speakers(features, speakers, speaker_bias)
        context, lstm_state = self.turn_lstm(self.dropout(utterances), lstm_state)
        logits = self._classify_turns(context, utterances)
        return logits, _join_state([lstm_state, contrast], decode(len(features) - 1, logits[-1]))

    def advance(self, features: Tensor, speakers: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Run the layers of `step` without the T axis, which exports to fewer ONNX nodes."""
        size = self.config.conversation_size
        hidden, cell, contrast, _ = state.split([size, size, self.config.contrast_size, 1], -1)
        speaker_bias, contrast = self.speaker_contrast.advance(features, speakers[..., 1], contrast)
        utterances = self._add_speakers(features, speakers, speaker_bias)
        hidden, cell = self.turn_lstm.advance(utterances, hidden, cell)
        logits = self._classify_turns(hidden, utterances)
        return logits, _join_state([hidden, cell, contrast], logits.argmax(-1))

    def _add_speakers(self, features: Tensor, speakers: Tensor, speaker_bias: Tensor) -> Tensor:
        return (features + self.speaker_embedding(speakers) + speaker_bias).relu()

    def _classify_turns(self, context: Tensor, utterances: Tensor) -> Tensor:
        combined = self.skip_projection(torch.cat([context, utterances], -1)).relu()
        return self.classifier(self.dropout(combined))


def _join_state(parts: list[Tensor], act_ids: Tensor) -> Tensor:
    return torch.cat([*parts, (act_ids + 1).unsqueeze(-1).to(parts[0].dtype)], -1)
