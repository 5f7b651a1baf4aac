"""Labelling a corpus with a `TopicFilter` in torch, as a worker would with its graphs, without the cost of export."""

from typing import NamedTuple

import numpy as np
import torch

from models.features.word_tokenizer import WordTokenizer
from models.networks.topic_filter import TopicFilter
from training.data.corpus import Corpus
from training.topics.default.features import TokenizedTexts
from training.trained_model import TrainedModel


class TopicPredictions(NamedTuple):
    """One entry per turn. The last label ID is "no topic"."""

    label_ids: np.ndarray
    confidences: np.ndarray


@torch.no_grad()
def predict_topics(trained: TrainedModel, corpus: Corpus) -> TopicPredictions:
    """Label `corpus` one turn at a time, with float16 state."""
    network = trained.network
    tokenizer = trained.build_tokenizer()
    assert isinstance(network, TopicFilter) and isinstance(tokenizer, WordTokenizer)
    features = torch.from_numpy(TokenizedTexts(corpus.texts, tokenizer).map_dense(network.encode))
    speakers = torch.from_numpy(corpus.encode_speakers(trained.info.roles))
    label_ids = torch.zeros(len(features), dtype=torch.long)
    confidences = torch.zeros(len(features))
    lengths = np.diff(corpus.offsets)
    states = torch.zeros(len(lengths), network.state_size).half()
    for position in range(lengths.max()):
        active = np.flatnonzero(lengths > position)
        turns = corpus.offsets[active] + position
        outputs = network.predict_turn(features[turns], speakers[turns], states[active].float())
        label_ids[turns], confidences[turns], next_states = outputs
        states[active] = next_states.half()
    return TopicPredictions(label_ids.numpy(), confidences.numpy())
