"""A pretrained transformer as the token encoder."""

from typing import Any, Self

from torch import Tensor, nn

from models.features.tokenization import PAD_ID


class PretrainedEncoder(nn.Module):
    """A transformer built from its Hugging Face configuration. The caller loads the weights."""

    def __init__(self, transformer_config: dict[str, Any]) -> None:
        import transformers  # slow to import, and only this encoder needs it

        super().__init__()
        config = transformers.AutoConfig.for_model(**transformer_config)
        self.transformer = transformers.AutoModel.from_config(config, attn_implementation="eager").float()
        self.transformer.get_input_embeddings().requires_grad_(False)  # slow to train on a CPU

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode for any `mode`, because the transformer's dropout is slow on a CPU."""
        return super().train(False)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L], which are the transformer's IDs plus 1 (0 is padding), to [B, L, hidden_size]."""
        input_ids = (tokens.long() - 1).clamp(min=0)
        return self.transformer(input_ids=input_ids, attention_mask=(tokens != PAD_ID).long()).last_hidden_state
