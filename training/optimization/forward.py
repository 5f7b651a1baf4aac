"""Forward passes over batches of conversations. In tensor shapes, T is turns and B is conversations."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.networks.layers import DecodingStrategy, Network, decode_greedy
from training.data.batching import EncodedCorpus, PaddedBatch, group_spans
from training.optimization.device import supports_bfloat16

MAX_TURNS_PER_PREDICTION_BATCH = 4096


def encode_batch(network: Network, batch: PaddedBatch) -> Tensor:
    """Return the features of every turn, as [T, B, F] or, for per-token features, [T, B, L, F]."""
    device = batch.row_indices.device
    # On a GPU, autocast can run cuDNN's LSTM in float16, whose gradients underflow. Only a transformer gains from it.
    benefits_from_autocast = device.type == "cpu" or bool(network.get_pretrained_layers())
    use_autocast = network.training and benefits_from_autocast and supports_bfloat16(device)
    with torch.autocast(device.type, torch.bfloat16, enabled=use_autocast):
        buckets = [network.encode(tokens).float() for tokens in batch.token_buckets]
    if buckets[0].dim() == 3:
        max_length = max(bucket.shape[1] for bucket in buckets)
        buckets = [functional.pad(bucket, (0, 0, 0, max_length - bucket.shape[1])) for bucket in buckets]
    return torch.cat(buckets).index_select(0, batch.row_indices.flatten()).unflatten(0, batch.row_indices.shape)


def make_teacher_forcing(labels: Tensor) -> DecodingStrategy:
    """Return a strategy that follows `labels` [T, B], and decodes greedily where a label is negative."""

    def decode(turn_index: int, logits: Tensor) -> Tensor:
        return torch.where(labels[turn_index] >= 0, labels[turn_index], decode_greedy(turn_index, logits))

    return decode


def compute_logits(network: Network, batch: PaddedBatch, forced_labels: Tensor | None = None) -> Tensor:
    """Return logits [T, B, num_labels] from the initial state, with teacher forcing if `forced_labels` is given."""
    features = encode_batch(network, batch)
    state = torch.zeros(features.shape[1], network.state_size, device=features.device)
    decode = decode_greedy if forced_labels is None else make_teacher_forcing(forced_labels)
    # With per-token features the LSTM runs one turn per call, and oneDNN's set-up costs more than it saves.
    with torch.backends.mkldnn.flags(enabled=features.dim() == 3, allow_tf32=None):
        logits, _ = network.step(features, batch.speakers, state, decode)
    return logits.float()


@torch.no_grad()
def predict_corpus(network: Network, encoded_corpus: EncodedCorpus, forced_labels: Tensor | None = None) -> Tensor:
    """Put `network` in evaluation mode and return logits [turns, num_labels] in corpus order, on the CPU."""
    network.eval()
    turn_indices = []
    logits = []
    for spans in group_spans(encoded_corpus.spans, MAX_TURNS_PER_PREDICTION_BATCH):
        batch = encoded_corpus.build_batch(spans, network.device)
        batch_labels = None if forced_labels is None else forced_labels[batch.turn_indices].to(network.device)
        turn_indices.append(batch.turn_indices[batch.mask])
        logits.append(compute_logits(network, batch, batch_labels).cpu()[batch.mask])
    return torch.cat(logits)[np.argsort(np.concatenate(turn_indices))]
