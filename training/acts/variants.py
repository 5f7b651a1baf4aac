"""The variants in Tran et al., as overrides of `PaperActNetworkConfig`. The CLI imports this without torch."""

from typing import Any

FULL_MODEL = "HA-RNN"
ABLATIONS: dict[str, dict[str, Any]] = {
    "woUttRNN": {"utterance_rnn": False, "hidden_size": 250},
    "woDA2Attn": {"act_to_attention": False},
    "woHid2Attn": {"state_to_attention": False},
    "woConvRNN": {"conversation_rnn": False},
    "wDA2DA": {"act_to_output": True},
}
PAPER_VARIANTS: dict[str, dict[str, Any]] = {FULL_MODEL: {}, **ABLATIONS}
