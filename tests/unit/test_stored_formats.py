"""Data stored by a release must open in every later one. Never regenerate it; add a directory for a new format."""

import orjson
import pytest

from models.bundles.bundle import TASKS, load_bundle
from models.bundles.registry import Registry
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.records.utterance import parse_utterance
from stream_app.state.checkpoint import decode_checkpoint
from tests.support.data import REPOSITORY_ROOT
from training.trained_model import load_trained_model

FORMAT_DIRECTORIES = sorted(path.parent for path in (REPOSITORY_ROOT / "tests/fixtures").glob("format-*/story.json"))

pytestmark = pytest.mark.parametrize("directory", FORMAT_DIRECTORIES, ids=lambda directory: directory.name)


def load_current_bundle(directory):
    registry = Registry(str(directory / "registry"))
    return registry.load_bundle(registry.read_routing().current)


def test_stored_conversation_continues_on_its_stored_model(directory):
    scenario = orjson.loads((directory / "story.json").read_bytes())
    utterances = [parse_utterance(record, "next") for record in scenario["records"]]
    batch = UtteranceBatch(utterances, {"c": (directory / "state.bin").read_bytes()})
    [result] = label_batches([batch], LoadedModel(load_current_bundle(directory)))
    assert result.labels == [label and pytest.approx(label, abs=2e-3) for label in scenario["labels"]]
    assert result.segments == scenario["segments"]


def test_stored_bundle_loads_for_training(directory):
    bundle = load_current_bundle(directory)
    assert load_bundle(directory / "registry" / "versions" / bundle.version).version == bundle.version
    for task in TASKS:
        trained = load_trained_model(bundle, task)
        assert trained.network.config.num_labels == len(trained.info.labels)


def test_stored_checkpoint_decodes(directory):
    checkpoint = decode_checkpoint((directory / "progress.json").read_bytes(), "the fixture")
    assert (checkpoint.offset, checkpoint.batch_number, checkpoint.replay_start_offset) == (5, 2, 3)
