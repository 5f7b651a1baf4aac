"""Values that a refactoring must not change. They were recorded from release 0.2.0; never regenerate them."""

import zlib

import msgspec
import numpy as np
import orjson
import pytest
import safetensors.torch
import torch

from models.bundles.bundle import Bundle, ModelInfo
from models.bundles.routing import Routing
from models.bundles.starters import load_starter
from models.inference.state import deserialize_state, serialize_state
from models.networks.serialization import get_stored_weights
from stream_app import Labeler
from stream_app.pipeline.deletion import decode_deletion_request
from stream_app.state.checkpoint import decode_checkpoint, encode_checkpoint
from stream_app.state.keys import build_partition_count_key, build_partition_keys, build_placement_key
from stream_app.state.outbox import decode_outbox, encode_outbox
from tests.support.data import REPOSITORY_ROOT, TRAVEL_CHATS_PATH, parse_jsonl
from training.optimization.trainer import TrainingConfig, build_optimizers
from training.trained_model import load_trained_model

GOLDEN_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures/golden"
SAMPLE_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures/format-1/samples"
NETWORKS = orjson.loads((GOLDEN_DIRECTORY / "networks.json").read_bytes())
STARTER_VERSIONS = {"sgd": "fc327a6536ff", "switchboard": "bb4f91928c2d"}


@pytest.mark.parametrize(("name", "version"), STARTER_VERSIONS.items())
def test_starter_labels_are_unchanged(name, version):
    assert load_starter(name).version == version
    expected = parse_jsonl((GOLDEN_DIRECTORY / f"labels-{version}.jsonl").read_bytes())
    assert Labeler(name).label(parse_jsonl(TRAVEL_CHATS_PATH.read_bytes())) == [
        pytest.approx(label, abs=2e-3) for label in expected
    ]


@pytest.mark.parametrize(
    ("file_name", "decode", "encode"),
    [
        ("routing.json", msgspec.json.Decoder(Routing).decode, msgspec.json.encode),
        ("deletion-request.json", lambda data: decode_deletion_request(data, "the sample"), msgspec.json.encode),
        ("model.json", msgspec.json.Decoder(ModelInfo).decode, msgspec.json.encode),
        ("outbox.bin", decode_outbox, encode_outbox),
    ],
)
def test_stored_format_round_trips_byte_for_byte(file_name, decode, encode):
    """Every field of each sample is non-default, so a renamed key cannot pass by loading its default."""
    data = (SAMPLE_DIRECTORY / file_name).read_bytes()
    assert encode(decode(data)) == data


def test_checkpoint_of_format_1_keeps_every_field():
    data = (SAMPLE_DIRECTORY / "checkpoint.json").read_bytes()
    assert encode_checkpoint(decode_checkpoint(data, "the sample")).startswith(data.removesuffix(b"}") + b",")


@pytest.mark.parametrize("file_name", ["state.bin", "state-with-totals.bin"])
def test_stored_state_round_trips_field_for_field(file_name):
    """The body is an array, to which a later release may append fields."""
    data = (SAMPLE_DIRECTORY / file_name).read_bytes()
    stored_fields = msgspec.msgpack.decode(data[9:])
    assert msgspec.msgpack.decode(serialize_state(deserialize_state(data))[9:])[: len(stored_fields)] == stored_fields


def test_redis_keys_are_unchanged():
    keys = list(build_partition_keys("g", "t", 3))
    assert keys == [f"turnstream:{{g:t:3}}:{suffix}" for suffix in ("states", "open", "closed", "origins")]
    assert build_partition_count_key("g", "t") == "turnstream:{g:t:0}:partitions"
    assert build_placement_key("g", "t") == "turnstream:{g:t:all}:owners"


def make_weight(key, shape):
    values = np.sin(zlib.crc32(key.encode()) % 1000 + 1.7 * np.arange(np.prod(shape, dtype=int)) ** 2)
    return torch.tensor(values.reshape(shape) / 2).float()


def load_network(name):
    task = name.partition("-")[0]
    info = orjson.loads((SAMPLE_DIRECTORY / "model.json").read_bytes()) | {"shape": NETWORKS[name]["shape"]}
    weights = {key: make_weight(key, shape) for key, shape in NETWORKS[name]["weights"].items()}
    files = {f"{task}/model.json": orjson.dumps(info), f"{task}/weights.safetensors": safetensors.torch.save(weights)}
    return load_trained_model(Bundle(files), task).network


@pytest.mark.parametrize("name", NETWORKS)
def test_stored_weights_give_the_same_logits_and_state(name):
    network = load_network(name)
    tokens = torch.tensor([[1, 261, 262, 3, 0, 0], [2, 263, 264, 265, 20, 3], [1, 299, 3, 0, 0, 0]], dtype=torch.int32)
    speakers = torch.tensor([[[1, 1]], [[2, 5]], [[0, 3]]])
    logits, state = network.step(network.encode(tokens)[:, None], speakers, torch.zeros(1, network.state_size))
    assert logits.flatten().tolist() == pytest.approx(NETWORKS[name]["logits"], abs=5e-5)
    assert state.flatten().tolist() == pytest.approx(NETWORKS[name]["state"], abs=5e-5)


@pytest.mark.parametrize("name", NETWORKS)
def test_each_optimizer_gets_the_same_parameters(name):
    network = load_network(name)
    stored_keys = {id(parameter): key for key, parameter in get_stored_weights(network).items()}
    adamw, muon = build_optimizers(network, TrainingConfig())
    groups = zip(("adamw", "pretrained", "muon"), [*adamw.param_groups, *muon.param_groups], strict=True)
    actual = {group_name: sorted(stored_keys[id(p)] for p in group["params"]) for group_name, group in groups}
    assert actual == NETWORKS[name]["optimizer_groups"]
