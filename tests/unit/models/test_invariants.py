"""Invariants that hold for every bundle, regardless of its network architecture."""

import random
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pytest
import torch

from models.bundles.starters import STARTERS_DIRECTORY, list_starters
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.records.utterance import parse_utterance
from stream_app import Labeler
from tests.support.data import generate_conversations
from training.data.batching import EncodedCorpus
from training.data.corpus import Corpus, Turn
from training.evaluation.scoring import GOLD_FIELDS, label_corpus
from training.export.onnx_export import StepGraph
from training.trained_model import load_trained_model

UTTERANCES = [
    parse_utterance(record, str(index)) for index, record in enumerate(generate_conversations(170, end=False))
]


class EngineOutput(NamedTuple):
    labels: list
    states: dict


def label_in_batches(model, utterances, get_batch_size):
    output = EngineOutput([], {})
    start = 0
    while start < len(utterances):
        stop = start + get_batch_size()
        [result] = label_batches([UtteranceBatch(utterances[start:stop], output.states)], model)
        output.states.update(result.states)
        output.labels.extend(result.labels)
        start = stop
    return output


@pytest.fixture(scope="module")
def model(bundle):
    return LoadedModel(bundle)


@pytest.fixture(scope="module")
def reference(model):
    return label_in_batches(model, UTTERANCES, lambda: len(UTTERANCES))


@pytest.mark.parametrize("max_batch_size", [1, 7, 300])
def test_output_is_bit_exact_across_batch_sizes(model, reference, max_batch_size):
    rng = random.Random(max_batch_size)
    assert label_in_batches(model, UTTERANCES, lambda: rng.randint(1, max_batch_size)) == reference


def test_output_is_bit_exact_for_every_padded_width(model):
    words = " ".join(utterance.text for utterance in UTTERANCES[:100]).split()
    # The longest text of a pair decides the padded width of both.
    texts = [
        " ".join(words[start : start + length])
        for start, length in enumerate([1, 2, 3, 5, 8, 13, 21, 40, 70, 120, 300])
    ]
    utterances = [parse_utterance({"conversation_id": text[-99:], "text": text}, "") for text in texts]
    alone = label_in_batches(model, utterances, lambda: 1).states
    for pair in combinations(utterances, 2):
        assert label_in_batches(model, pair, lambda: 2).states.items() <= alone.items()


def test_labels_do_not_depend_on_later_turns(model, reference):
    assert label_in_batches(model, UTTERANCES[:700], lambda: 700).labels == reference.labels[:700]


def test_labels_do_not_depend_on_other_conversations(model, reference):
    for conversation_id in sorted({utterance.conversation_id for utterance in UTTERANCES})[:12]:
        utterances = [utterance for utterance in UTTERANCES if utterance.conversation_id == conversation_id]
        expected = [label for label in reference.labels if label["conversation_id"] == conversation_id]
        assert label_in_batches(model, utterances, lambda: 99).labels == expected


def test_onnx_graph_matches_torch(bundle, model):
    conversations = defaultdict(list)
    for utterance in UTTERANCES[:200]:
        conversations[utterance.conversation_id].append(Turn(utterance.text, utterance.speaker))
    corpus = Corpus("sample", list(conversations.values()))
    served_labels = label_corpus(model, corpus)
    for task in bundle.tasks:
        trained_model = load_trained_model(bundle, task)
        network = trained_model.network
        info = getattr(model, task).info
        field = GOLD_FIELDS[task]
        encoded_corpus = EncodedCorpus(corpus, trained_model.build_tokenizer(), info.roles)
        # A pretrained encoder is served in int8, so it may resolve a near tie differently.
        is_quantized = task == "acts" and "acts/tokenizer.json" in bundle.files
        tolerance = 0.05 if is_quantized else 2e-3
        for span in encoded_corpus.spans:
            state = torch.zeros(1, network.state_size).half()
            for index in range(span.start, span.stop):
                tokens = torch.tensor(np.frombuffer(encoded_corpus.token_rows[index].ljust(16, b"\0"), "<i4"))[None]
                speakers = torch.tensor(encoded_corpus.speakers[[index]])
                with torch.no_grad():
                    outputs = StepGraph(network)(network.encode(tokens), speakers, state)
                state = outputs["next_state"]
                confidence = outputs["confidence"].item()
                label = served_labels[index]
                assert label[field] == info.labels[outputs["label"]] or (is_quantized and confidence < 0.55)
                assert label[f"{field}_confidence"] == pytest.approx(confidence, abs=tolerance)


@pytest.mark.parametrize("name", list_starters())
def test_starters_are_small_and_have_a_model_card(name):
    paths = [path for path in (STARTERS_DIRECTORY / name).rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in paths) < 12_000_000
    assert "Licence: CC BY" in (STARTERS_DIRECTORY / name / "MODEL_CARD.md").read_text()
    assert not any(b"site-packages" in path.read_bytes() for path in paths)
    info = Labeler(name).model.acts.info
    assert info.label_names.keys() == info.label_groups.keys() == set(info.labels)
