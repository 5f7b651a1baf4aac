"""A stored topic bundle of format 2, with terms, phrases and unlisted states. Never regenerate it or its labels."""

import zipfile

import pytest

from models.bundles.bundle import read_bundle
from models.inference.model import LoadedModel
from tests.support.data import REPOSITORY_ROOT
from training.data.corpus import Corpus, Turn
from training.evaluation.scoring import label_corpus
from training.topics.default.prediction import predict_topics
from training.trained_model import load_trained_model

# The speaker, text, topic and confidence of each turn.
CONVERSATIONS = [
    [
        ("agent", "Hello", None, 0.8845),
        ("customer", "I need help with my charges", "billing", 0.9324),
        ("customer", "The courier is fine.", "billing", 0.9067),
        ("agent", "The parcel is fine.", "billing", 0.8907),
        ("customer", "What about the Parcels?", "delivery", 0.8961),
        ("customer", "The shipment is fine.", "delivery", 0.9174),
    ],
    [
        ("customer", "Hello, I need help with the password", None, 0.7618),
        ("customer", "A refund of 20", "billing", 0.9008),
        ("customer", "My grandmother grew tomatoes behind her cottage every summer.", "billing", 0.8951),
        ("customer", "Ours never ripened, because slugs devoured nearly everything.", "billing", 0.8883),
        ("customer", "She scattered crushed eggshells around each seedling.", None, 0.7808),
    ],
]
CORPUS = Corpus("sample", [[Turn(text, speaker) for speaker, text, _, _ in turns] for turns in CONVERSATIONS])
EXPECTED_TOPICS = [topic for turns in CONVERSATIONS for _, _, topic, _ in turns]
EXPECTED_CONFIDENCES = [confidence for turns in CONVERSATIONS for *_, confidence in turns]


@pytest.fixture(scope="module")
def stored_bundle():
    with zipfile.ZipFile(REPOSITORY_ROOT / "tests/fixtures/format-2/topic-bundle.zip") as archive:
        return read_bundle(archive.read, "the fixture")


def test_stored_bundle_keeps_its_version_and_labels(stored_bundle):
    model = LoadedModel(stored_bundle)
    labels = label_corpus(model, CORPUS)
    assert stored_bundle.version == "2085dd5573f2"
    assert model.topics.info.ambiguous_keywords == {"delivery": ["courier"]}
    assert [label["topic"] for label in labels] == EXPECTED_TOPICS
    assert [label["topic_confidence"] for label in labels] == pytest.approx(EXPECTED_CONFIDENCES, abs=2e-3)


def test_stored_weights_give_the_same_labels_in_torch(stored_bundle):
    trained = load_trained_model(stored_bundle, "topics")
    label_ids, confidences = predict_topics(trained, CORPUS)
    assert [trained.info.labels[label_id] for label_id in label_ids] == EXPECTED_TOPICS
    assert confidences.tolist() == pytest.approx(EXPECTED_CONFIDENCES, abs=2e-3)
