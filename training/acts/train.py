"""Trains an act model: validate the data, build the network, optimize it and calibrate it."""

from collections import Counter
from collections.abc import Iterable
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from models.errors import TurnstreamError
from models.networks.acts import ActNetwork, BaseActNetwork
from training.acts.calibration import fit_prior_shift, fit_temperature
from training.acts.initialization import build_untrained_model
from training.acts.labels import UNLABELLED, LabelledCorpus, encode_gold_acts, encode_gold_targets
from training.acts.options import ActTrainingOptions
from training.acts.paper import train_with_early_stopping
from training.acts.presets import PRESETS
from training.acts.pretrained import train_in_two_stages
from training.acts.tagset import TagSet
from training.data.augmentation import strip_case_and_punctuation
from training.data.batching import EncodedCorpus
from training.data.corpus import Corpus, Turn
from training.optimization.forward import predict_corpus
from training.optimization.trainer import TrainingConfig, train_network
from training.trained_model import TrainedModel

MAX_LABELS = 500
DEV_FRACTION = 0.15
MAX_DEV_TURNS = 3000
# With fewer labelled conversations than this, the dev split is drawn from about CHUNK_COUNT chunks of them.
MIN_LABELLED_CONVERSATIONS = 5
CHUNK_COUNT = 10
MAX_CORPUS_TO_DEV_RATIO = 25  # up to this ratio of turns, the model is retrained with the dev split included


def train_act_model(corpus: Corpus, dev: Corpus | None, options: ActTrainingOptions) -> TrainedModel:
    """Train on `corpus` and calibrate on `dev`. Without `dev`, a part of `corpus` is held out for calibration."""
    labels = collect_labels(corpus, dev, options.tags)
    if dev:
        return _train_and_calibrate(corpus, dev, labels, options)
    train_split, dev_split = split_corpus(corpus)
    calibrated = _train_and_calibrate(train_split, dev_split, labels, options)
    if options.preset == "paper" or len(dev_split.turns) < len(corpus.turns) / MAX_CORPUS_TO_DEV_RATIO:
        return calibrated
    retrained = _train_and_calibrate(corpus, None, labels, options)
    retrained.network.temperature = calibrated.network.temperature
    return retrained


def collect_labels(corpus: Corpus, dev: Corpus | None, tags: TagSet | None) -> list[str]:
    """Return the sorted acts of `corpus`, or raise if they cannot be used with `dev` and `tags`."""
    counts = Counter(turn.act for turn in corpus.turns if turn.act)
    if not counts:
        raise TurnstreamError(f'{corpus.name} has no "act" labels; act training requires labelled utterances')
    first_act = next(iter(counts))
    if len(counts) == 1:
        raise TurnstreamError(f"{corpus.name} has only one act, `{first_act}`; training requires at least two")
    if len(counts) > MAX_LABELS:
        raise TurnstreamError(f'{corpus.name} has {len(counts)} acts, over the limit of {MAX_LABELS}; check "act"')
    if dev and not any(turn.act in counts for turn in dev.turns):
        raise TurnstreamError(f'{dev.name} has none of the "act" labels that {corpus.name} has')
    if tags and not tags.names.keys() & counts:
        raise TurnstreamError(f"--tags names none of the acts in {corpus.name}, such as `{first_act}`")
    return sorted(counts)


def _count_labelled_turns(turns: Iterable[Turn]) -> int:
    return sum(1 for turn in turns if turn.act is not None)


def split_corpus(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """Return train and dev splits of whole conversations, or of chunks if few conversations are labelled."""
    conversations = corpus.conversations
    if np.count_nonzero([any(turn.act for turn in turns) for turns in conversations]) < MIN_LABELLED_CONVERSATIONS:
        chunk_size = max(1, _count_labelled_turns(corpus.turns) // CHUNK_COUNT)
        conversations = [chunk for turns in conversations for chunk in batched(turns, chunk_size, strict=False)]
    labelled_counts = np.array([_count_labelled_turns(turns) for turns in conversations])
    order = np.random.default_rng(0).permutation(np.flatnonzero(labelled_counts))
    dev_turn_count = min(MAX_DEV_TURNS, DEV_FRACTION * labelled_counts.sum())
    dev_size = np.searchsorted(labelled_counts[order].cumsum(), dev_turn_count) + 1
    dev_indices = set(order[: min(dev_size, len(order) - 1)].tolist())
    train_indices = [index for index in range(len(conversations)) if index not in dev_indices]
    source = Corpus(corpus.name, conversations)
    return source.select_conversations(train_indices), source.select_conversations(sorted(dev_indices))


def _train_and_calibrate(
    corpus: Corpus, dev: Corpus | None, labels: list[str], options: ActTrainingOptions
) -> TrainedModel:
    torch.manual_seed(options.seed)
    model = build_untrained_model(corpus, labels, options)
    config = PRESETS["accurate" if model.tokenizer_json else options.preset].training_config
    if options.preset == "paper" and dev:
        assert isinstance(model.network, BaseActNetwork)
        train_data = _encode_labelled_corpus(model, corpus)
        train_with_early_stopping(model.network, train_data, _encode_labelled_corpus(model, dev), config, options.seed)
        model.info.card.settings |= config.to_card_settings()
    else:
        fit_model(model, corpus, encode_gold_targets(corpus, labels), config, options.seed)
    if dev:
        calibrate_model(model, dev, shift_prior=options.preset != "paper")
    return model


def _encode_labelled_corpus(model: TrainedModel, corpus: Corpus) -> LabelledCorpus:
    return LabelledCorpus(encode_corpus(model, corpus), encode_gold_acts(corpus, model.info.labels))


def encode_corpus(model: TrainedModel, corpus: Corpus) -> EncodedCorpus:
    """Return `corpus` as input for the network of `model`."""
    return EncodedCorpus(corpus, model.build_tokenizer(), model.info.roles)


def fit_model(model: TrainedModel, corpus: Corpus, targets: Tensor, config: TrainingConfig, seed: int) -> None:
    """Train `model` in place on the label probabilities `targets` [turns, labels], and add `config` to its card."""
    encoded = encode_corpus(model, corpus)
    augmented = encode_corpus(model, strip_case_and_punctuation(corpus))
    if isinstance(model.network, ActNetwork) and model.tokenizer_json:
        train_in_two_stages(model.network, encoded, targets, config, seed, augmented)
    else:
        train_network(model.network, encoded, targets, config, seed, augmented)
    model.info.card.settings |= config.to_card_settings()


@torch.no_grad()
def calibrate_model(model: TrainedModel, dev_corpus: Corpus, *, shift_prior: bool) -> None:
    """Set the temperature of `model`. With `shift_prior`, first adapt its bias to the acts of `dev_corpus`."""
    network = model.network
    assert isinstance(network, BaseActNetwork)
    dev = _encode_labelled_corpus(model, dev_corpus)
    conversation_indices = torch.repeat_interleave(torch.tensor([span.length for span in dev.encoded.spans]))
    is_labelled = dev.gold != UNLABELLED
    logits = predict_corpus(network, dev.encoded)[is_labelled]
    gold = dev.gold[is_labelled]
    if shift_prior:
        temperature = fit_temperature(logits, gold)
        offsets = temperature * fit_prior_shift(logits / temperature, gold, conversation_indices[is_labelled])
        network.classifier.bias += offsets.to(network.device)
        logits = logits + offsets
    network.temperature.fill_(fit_temperature(logits, gold))
