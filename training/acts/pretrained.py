"""Loading a pretrained encoder, and training with it in two stages.

The encoder overfits within a few epochs, long before the conversation layers converge. Stage 1 therefore trains the
whole network briefly, and stage 2 trains only the conversation layers, on cached utterance vectors.
"""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from models.errors import TurnstreamError
from models.features.bucketing import bucket_by_length
from models.features.tokenization import MAX_TOKENS, pack_token_ids
from models.networks.acts import ActNetwork
from models.networks.layers import DecodingStrategy, Network, decode_greedy
from training.data.batching import EncodedCorpus
from training.optimization.device import supports_bfloat16
from training.optimization.trainer import MIN_TURNS_PER_STEP, TrainingConfig, train_network

FIRST_STAGE_STEPS_PER_EPOCH = 160  # a small corpus gets smaller batches instead of more epochs
MIN_SPANS_PER_STEP = 4
MAX_TOKENS_PER_ENCODING_BATCH = 2048
SECOND_STAGE_CONFIG = TrainingConfig(
    epochs=4, min_steps=1000, learning_rate=2e-3, muon_learning_rate=3e-3, word_dropout=0, rdrop_weight=2
)


@dataclass(frozen=True)
class EncoderCheckpoint:
    """A pretrained transformer's Hugging Face configuration, state dict and tokenizer."""

    config: dict[str, Any]
    weights: dict[str, Tensor]
    tokenizer_json: bytes


class CachedEncoderNetwork(Network):
    """The step layers of `network`, shared with it, over cached vectors. Each utterance's one token is a row index."""

    def __init__(self, network: ActNetwork, vectors: Tensor) -> None:
        super().__init__()
        self.state_size = network.state_size
        self.step_layers = nn.ModuleList(network.get_step_layers())
        # `network` is not an attribute, because that would register its encoder's parameters too.
        self._step = network.step
        self._hidden_layers = network.get_hidden_layers()
        self._vectors = vectors

    def get_hidden_layers(self) -> list[nn.Module]:
        """Return the hidden layers of the original network."""
        return self._hidden_layers

    def encode(self, tokens: Tensor) -> Tensor:
        """Look up the cached vectors."""
        return self._vectors[tokens[:, 0]]

    def step(
        self, features: Tensor, speakers: Tensor, state: Tensor, decode: DecodingStrategy = decode_greedy
    ) -> tuple[Tensor, Tensor]:
        """Run the original network's `step`."""
        return self._step(features, speakers, state, decode)


def load_encoder(name: str) -> EncoderCheckpoint:
    """Load a transformer encoder by its Hugging Face name or from a directory."""
    import transformers  # slow to import, and only this preset needs it

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        # Pickled weights and code from the model's repository are both refused.
        model = transformers.AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False).backend_tokenizer
    except Exception as error:  # the hub's errors share no base class
        raise TurnstreamError(
            f"cannot load the encoder {name}: {str(error).splitlines()[0]}\n"
            "--encoder must be a Hugging Face model name, or a directory with safetensors weights and a tokenizer."
        ) from None
    config = model.config.to_dict()
    if config.get("is_encoder_decoder") or config.get("max_position_embeddings", 0) < MAX_TOKENS + 2:
        raise TurnstreamError(f"{name} is not an encoder-only model, such as BERT, that accepts {MAX_TOKENS} tokens")
    config.pop("_name_or_path", None)  # may be a local path
    return EncoderCheckpoint(config, model.float().state_dict(), tokenizer.to_str().encode())


def train_in_two_stages(
    network: ActNetwork,
    encoded_corpus: EncodedCorpus,
    targets: Tensor,
    config: TrainingConfig,
    seed: int,
    augmented_corpus: EncodedCorpus,
) -> None:
    """Train like `train_network`, with `config` for the first stage and `SECOND_STAGE_CONFIG` for the second."""
    turns_per_step = min(config.turns_per_step, max(MIN_TURNS_PER_STEP, len(targets) // FIRST_STAGE_STEPS_PER_EPOCH))
    window_size = min(config.window_size, turns_per_step // MIN_SPANS_PER_STEP)
    config = copy.replace(config, turns_per_step=turns_per_step, window_size=window_size)
    train_network(network, encoded_corpus, targets, config, seed, augmented_corpus)

    row_indices = {row: index for index, row in enumerate(dict.fromkeys(encoded_corpus.token_rows))}
    indexed_corpus = copy.copy(encoded_corpus)
    indexed_corpus.token_rows = [pack_token_ids([row_indices[row]]) for row in encoded_corpus.token_rows]
    cached_network = CachedEncoderNetwork(network, _encode_utterances(network, list(row_indices)))
    train_network(cached_network, indexed_corpus, targets, SECOND_STAGE_CONFIG, seed)


@torch.no_grad()
def _encode_utterances(network: ActNetwork, token_rows: list[bytes]) -> Tensor:
    device = network.device
    vectors = torch.empty(len(token_rows), network.config.conversation_size, device=device)
    buckets = bucket_by_length(token_rows, MAX_TOKENS_PER_ENCODING_BATCH)
    with torch.autocast(device.type, torch.bfloat16, enabled=supports_bfloat16(device)):
        for bucket in tqdm(buckets, "encoding", disable=None, leave=False):
            vectors[bucket.row_indices] = network.encode(torch.tensor(bucket.token_ids, device=device)).float()
    return vectors
