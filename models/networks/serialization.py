"""The stored form of a network: the `shape` object of `model.json` and the keys of `weights.safetensors`.

No other module knows the stored names. To rename a config field or a layer, change only its Python name here.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Literal

from torch import Tensor, nn

from models.networks.acts import ActNetwork, ActNetworkConfig, BaseActNetwork
from models.networks.layers import NetworkConfig
from models.networks.paper.acts import PaperActNetwork, PaperActNetworkConfig
from models.networks.paper.topics import PaperTopicNetwork, PaperTopicNetworkConfig
from models.networks.topic_filter import TopicFilter, TopicFilterConfig
from models.networks.topics import TopicNetwork, TopicNetworkConfig

type TaskNetwork = BaseActNetwork | TopicNetwork | PaperTopicNetwork | TopicFilter

_FILTER_ARCHITECTURE = {"architecture": "filter"}  # in the `shape` of a `TopicFilter`, which has no defaults

# Every key of `shape`, in stored order, with the value that it has when an architecture lacks the field.
# "lean" is true for a default architecture and false for a paper's.
_ACT_SHAPE_DEFAULTS: dict[str, Any] = {
    "words": 0,
    "labels": 0,
    "roles": 0,
    "encoder": "convolution",
    "pretrained": None,
    "embedding": 64,
    "width": 3,
    "hidden": 128,
    "attention": 16,
    "conversation": 128,
    "sides": 16,
    "dropout": 0.25,
    "lean": True,
    "state_to_attention": False,
    "act_to_attention": False,
    "conversation_rnn": True,
    "act_to_output": False,
}
_TOPIC_SHAPE_DEFAULTS: dict[str, Any] = {
    "words": 0,
    "labels": 0,
    "roles": 0,
    "phrases": [],
    "embedding": 32,
    "hidden": 64,
    "conversation": 48,
    "topic": 16,
    "dropout": 0.1,
    "lean": True,
    "doubts": False,
}
_PAPER_TOPIC_SHAPE_DEFAULTS: dict[str, Any] = {"max_pooling": False, "policy_hidden": 0}  # 0.2.0 stored neither key

# Config field -> key of `shape`. `utterance_rnn` is absent because it is derived from "encoder".
_SHAPE_KEYS = {
    "vocab_size": "words",
    "num_labels": "labels",
    "num_roles": "roles",
    "transformer_config": "pretrained",
    "keyword_phrases": "phrases",
    "embedding_size": "embedding",
    "kernel_size": "width",
    "hidden_size": "hidden",
    "attention_size": "attention",
    "conversation_size": "conversation",
    "contrast_size": "sides",
    "topic_embedding_size": "topic",
    "dropout": "dropout",
    "state_to_attention": "state_to_attention",
    "act_to_attention": "act_to_attention",
    "conversation_rnn": "conversation_rnn",
    "act_to_output": "act_to_output",
    "detect_out_of_domain": "doubts",
    "max_pooling": "max_pooling",
    "policy_hidden_size": "policy_hidden",
    "keyword_form_count": "keyword_forms",
    "phrase_count": "phrase_count",
    "phrase_length": "phrase_length",
    "term_word_count": "term_words",
    "pair_count": "pairs",
    "pair_slot_count": "pair_slots",
    "unlisted_count": "unlisted_subjects",
}

# Attribute path in a network -> prefix of the safetensors key. No path is a prefix of another.
_WEIGHT_KEY_PREFIXES = {
    "temperature": "temperature",
    "token_embedding": "words.table",
    "token_encoder.token_embedding": "words.table",
    "token_encoder.convolution": "utterance.linear",
    "token_encoder.transformer": "words.transformer",
    "speaker_embedding": "speakers.table",
    "turn_lstm.lstm": "conversation.lstm",
    # Act networks
    "token_lstm": "utterance",
    "key_projection": "keys",
    "attention_scorer": "scores",
    "state_query": "state_query",
    "act_query": "act_query",
    "act_logits": "act_logits",
    "pooling_projection": "mix",
    "speaker_contrast.style_projection": "sides.manner",
    "speaker_contrast.bias_projection": "sides.effect",
    "skip_projection": "joint",
    "classifier": "output",
    # Topic networks
    "utterance_encoder.forward_lstm": "utterance.forwards",
    "utterance_encoder.backward_lstm": "utterance.backwards",
    "policy.topic_embedding": "topics",
    "policy.hidden_layer": "policy_hidden",
    "policy.classifier": "policy",
    "lexical_scorer.token_scores": "evidence.words",
    "lexical_scorer.phrase_scores": "evidence.phrases",
    "persistence_gate": "stay",
    "out_of_domain_detector.log_likelihood_ratio.token_scores": "doubt.surprise.words",
    "out_of_domain_detector.log_likelihood_ratio.phrase_scores": "doubt.surprise.phrases",
    # The topic filter
    "seed_encoder": "seed_encoder",
    "term_index": "term_index",
    "term_weights": "term_weights",
    "term_novelty": "term_novelty",
    "is_request_word": "is_request_word",
    "speaker_controls": "speaker_controls",
    "responder_table": "responder_table",
    "evidence_weights": "evidence_weights",
}


def encode_config(config: NetworkConfig) -> dict[str, Any]:
    """Return the `shape` object that stores `config`."""
    values = {key: getattr(config, name) for name, key in _get_shape_keys(type(config)).items()}
    match config:
        case ActNetworkConfig():
            encoder = "pretrained" if config.transformer_config else "convolution"
            return _ACT_SHAPE_DEFAULTS | values | {"encoder": encoder}
        case PaperActNetworkConfig():
            encoder = "lstm" if config.utterance_rnn else "none"
            return _ACT_SHAPE_DEFAULTS | values | {"encoder": encoder, "lean": False}
        case TopicFilterConfig():
            return _FILTER_ARCHITECTURE | values
        case TopicNetworkConfig():
            return _TOPIC_SHAPE_DEFAULTS | values
        case PaperTopicNetworkConfig():
            return _TOPIC_SHAPE_DEFAULTS | values | {"lean": False}
    raise TypeError(f"config of type {type(config).__name__} has no stored format")


def build_network(task: Literal["acts", "topics"], shape: Mapping[str, Any]) -> TaskNetwork:
    """Build the untrained network that a stored `shape` describes. A missing key has its default value."""
    if task == "acts":
        shape = {**_ACT_SHAPE_DEFAULTS, **shape}
        if shape["lean"]:
            return ActNetwork(_decode_config(ActNetworkConfig, shape))
        return PaperActNetwork(_decode_config(PaperActNetworkConfig, shape, utterance_rnn=shape["encoder"] == "lstm"))
    if _FILTER_ARCHITECTURE.items() <= shape.items():
        return TopicFilter(_decode_config(TopicFilterConfig, shape))
    shape = {**_TOPIC_SHAPE_DEFAULTS, **shape}
    if shape["lean"]:
        return TopicNetwork(_decode_config(TopicNetworkConfig, shape))
    return PaperTopicNetwork(_decode_config(PaperTopicNetworkConfig, _PAPER_TOPIC_SHAPE_DEFAULTS | shape))


def get_stored_weights(network: nn.Module) -> dict[str, Tensor]:
    """Return the parameters and persistent buffers of `network`, not copies, by safetensors key."""
    return {_get_weight_key(name): weight for name, weight in network.state_dict(keep_vars=True).items()}


def load_stored_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Load `weights` by safetensors key. A missing or unexpected key raises `RuntimeError`."""
    names = {_get_weight_key(name): name for name in network.state_dict()}
    network.load_state_dict({names.get(key, key): weight for key, weight in weights.items()})


def _get_shape_keys(config_type: type[NetworkConfig]) -> dict[str, str]:
    return {field.name: _SHAPE_KEYS[field.name] for field in fields(config_type) if field.name != "utterance_rnn"}


def _decode_config[C: NetworkConfig](config_type: type[C], shape: Mapping[str, Any], **derived_fields: Any) -> C:
    return config_type(**{name: shape[key] for name, key in _get_shape_keys(config_type).items()}, **derived_fields)


def _get_weight_key(name: str) -> str:
    for path, prefix in _WEIGHT_KEY_PREFIXES.items():
        if name == path or name.startswith(f"{path}."):
            return prefix + name.removeprefix(path)
    raise KeyError(f"weight {name} has no entry in _WEIGHT_KEY_PREFIXES")
