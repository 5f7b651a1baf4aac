"""Builds an act model with random weights, or with those of a pretrained encoder or a parent model."""

from dataclasses import dataclass, field, replace

from models.bundles.bundle import Bundle, ModelInfo
from models.features.tokenization import Vocabulary
from models.networks.acts import ActNetwork, ActNetworkConfig, BaseActNetwork
from models.networks.paper.acts import PaperActNetwork, PaperActNetworkConfig
from training.acts.fine_tuning import transfer_weights
from training.acts.options import ActTrainingOptions
from training.acts.presets import PRESETS
from training.acts.pretrained import load_encoder
from training.acts.tagset import TagSet, find_shipped_tag_set
from training.acts.variants import PAPER_VARIANTS
from training.data.corpus import Corpus
from training.export.provenance import inherit_provenance
from training.trained_model import TrainedModel, create_card, load_trained_model


@dataclass(frozen=True, kw_only=True)
class _InitialNetwork:
    """A network before training, with the metadata that depends on how it was initialized."""

    network: BaseActNetwork
    words: list[str] = field(default_factory=list)
    tokenizer_json: bytes | None = None
    inherited_tags: TagSet = field(default_factory=TagSet)
    card_settings: dict[str, str] = field(default_factory=dict)


def build_untrained_model(
    corpus: Corpus,
    labels: list[str],
    options: ActTrainingOptions,
    *,
    roles: list[str] | None = None,
    words: list[str] | None = None,
) -> TrainedModel:
    """Return a model for `labels` with its initial weights. `roles` and `words` default to those of `corpus`."""
    preset = PRESETS[options.preset]
    roles = roles or corpus.find_roles()
    config = replace(preset.network_config, num_labels=len(labels), num_roles=len(roles))
    if options.parent:
        words = words or corpus.find_common_words(preset.max_words)
        initial = _initialize_from_parent(options.parent, words, labels, roles)
    elif options.preset == "accurate":
        assert isinstance(config, ActNetworkConfig)
        initial = _initialize_from_encoder(config, options.encoder)
    else:
        initial = _initialize_randomly(config, words or corpus.find_common_words(preset.max_words), options.variant)
    shipped = find_shipped_tag_set(labels)
    inherited = initial.inherited_tags
    tags = options.tags or TagSet(inherited.names | shipped.names, inherited.groups | shipped.groups)
    info = ModelInfo(
        card=create_card(corpus, {"preset": options.preset, "seed": options.seed, **initial.card_settings}),
        network_config={},
        labels=list(labels),
        roles=roles,
        words=initial.words,
        label_names={label: tags.names[label] for label in labels if label in tags.names},
        label_groups={label: tags.groups[label] for label in labels if label in tags.groups},
    )
    if options.parent:
        inherit_provenance(info.card, options.parent)
    return TrainedModel("acts", initial.network, info, initial.tokenizer_json)


def _initialize_randomly(
    config: ActNetworkConfig | PaperActNetworkConfig, words: list[str], variant: str
) -> _InitialNetwork:
    config = replace(config, vocab_size=Vocabulary(words).size, **PAPER_VARIANTS[variant])
    network = PaperActNetwork(config) if isinstance(config, PaperActNetworkConfig) else ActNetwork(config)
    return _InitialNetwork(network=network, words=words)


def _initialize_from_encoder(config: ActNetworkConfig, encoder_name: str) -> _InitialNetwork:
    encoder = load_encoder(encoder_name)
    network = ActNetwork(replace(config, transformer_config=encoder.config, hidden_size=encoder.config["hidden_size"]))
    network.token_encoder.transformer.load_state_dict(encoder.weights)
    short_name = "/".join(encoder_name.rstrip("/").split("/")[-2:])  # keeps a full local path out of the card
    return _InitialNetwork(
        network=network, tokenizer_json=encoder.tokenizer_json, card_settings={"encoder": short_name}
    )


def _initialize_from_parent(
    bundle: Bundle, new_words: list[str], labels: list[str], roles: list[str]
) -> _InitialNetwork:
    parent = load_trained_model(bundle, "acts")
    words = []
    if not parent.tokenizer_json:
        words = list(dict.fromkeys([*parent.info.words, *new_words]))
    return _InitialNetwork(
        network=transfer_weights(parent, words, labels, roles),
        words=words,
        tokenizer_json=parent.tokenizer_json,
        inherited_tags=TagSet(parent.info.label_names, parent.info.label_groups),
    )
