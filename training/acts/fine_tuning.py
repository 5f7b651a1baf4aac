"""Initializing an act network from a trained one with a different vocabulary, labels and roles."""

from dataclasses import replace

import torch
from torch import nn

from models.bundles.bundle import ModelInfo
from models.features.tokenization import Vocabulary
from models.networks.acts import BaseActNetwork
from models.networks.layers import SpeakerEmbedding, TokenEmbedding
from models.networks.paper.acts import PreviousActEmbedding
from training.trained_model import TrainedModel


@torch.no_grad()
def transfer_weights(parent: TrainedModel, words: list[str], labels: list[str], roles: list[str]) -> BaseActNetwork:
    """Return an uncalibrated copy of the network of `parent`, resized for `words`, `labels` and `roles`.

    `words` must start with the parent's words. New labels and previous-act embeddings keep their initial weights.
    """
    assert isinstance(parent.network, BaseActNetwork)
    vocab_size = 0 if parent.tokenizer_json else Vocabulary(words).size
    config = replace(parent.network.config, vocab_size=vocab_size, num_labels=len(labels), num_roles=len(roles))
    network = type(parent.network)(config)
    for layer, parent_layer in zip(network.modules(), parent.network.modules(), strict=True):
        if isinstance(layer, TokenEmbedding):
            layer.weight.copy_(parent_layer.weight[_map_token_ids(words, parent.info)])
        elif isinstance(layer, SpeakerEmbedding):
            layer.get_rows_by_role().copy_(parent_layer.get_rows_by_role()[_map_role_ids(roles, parent.info)])
        elif layer is network.classifier:
            _copy_shared_labels(layer, parent_layer, labels, parent.info)
        elif not isinstance(layer, PreviousActEmbedding):
            _copy_direct_weights(layer, parent_layer)
    network.temperature.fill_(1)
    return network


def _map_token_ids(words: list[str], parent_info: ModelInfo) -> list[int]:
    """Return the parent's ID for each token ID. A new word maps to its out-of-vocabulary ID."""
    vocabulary = Vocabulary(parent_info.words)
    new_words = words[len(parent_info.words) :]
    return [*range(vocabulary.size), *(vocabulary.encode_text(word)[0] for word in new_words)]


def _map_role_ids(roles: list[str], parent_info: ModelInfo) -> list[int]:
    """Return the parent's ID for each role ID. A new role maps to 0, the unknown role."""
    parent_ids = {role: role_id for role_id, role in enumerate(parent_info.roles, 1)}
    return [0, *(parent_ids.get(role, 0) for role in roles)]


def _copy_shared_labels(layer: nn.Linear, parent_layer: nn.Linear, labels: list[str], parent_info: ModelInfo) -> None:
    for label_id, label in enumerate(labels):
        if label in parent_info.labels:
            parent_id = parent_info.labels.index(label)
            layer.weight[label_id] = parent_layer.weight[parent_id]
            layer.bias[label_id] = parent_layer.bias[parent_id]


def _copy_direct_weights(layer: nn.Module, parent_layer: nn.Module) -> None:
    """Copy the parameters and buffers of `parent_layer`, excluding those of its submodules."""
    for name, weight in (*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)):
        weight.copy_(getattr(parent_layer, name))
