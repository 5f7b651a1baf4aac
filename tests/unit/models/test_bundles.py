import onnx
import orjson
import pytest

from models.bundles.bundle import Bundle, load_bundle
from models.bundles.registry import Registry
from models.bundles.resolver import resolve_bundle
from models.bundles.starters import load_starter
from models.errors import TurnstreamError
from models.inference.model import LoadedModel
from models.inference.validation import load_and_validate_model

STUB_BUNDLE = Bundle({"acts/model.json": b"{}"})


@pytest.fixture
def directory(tmp_path):
    load_starter("starter").save(tmp_path / "bundle")
    return tmp_path / "bundle"


def update_manifest(directory, fields):
    manifest = orjson.loads((directory / "bundle.json").read_bytes())
    (directory / "bundle.json").write_bytes(orjson.dumps(manifest | fields))


def test_saved_bundle_keeps_its_version(directory):
    assert load_bundle(directory).version == load_starter("starter").version


def test_save_replaces_a_bundle_only_with_overwrite(directory):
    with pytest.raises(TurnstreamError, match="cannot write the bundle"):
        STUB_BUNDLE.save(directory)
    assert load_bundle(directory).version == load_starter("starter").version
    STUB_BUNDLE.save(directory, overwrite=True)
    assert load_bundle(directory) == STUB_BUNDLE
    assert not (directory / "topics").exists()
    assert list(directory.parent.iterdir()) == [directory]


@pytest.mark.parametrize(
    ("corrupt_bundle", "message"),
    [
        (lambda directory: (directory / "acts/step.onnx").write_bytes(b"truncated"), "does not match its checksum"),
        (lambda directory: (directory / "acts/step.onnx").unlink(), "is missing"),
        (lambda directory: update_manifest(directory, {"format": 99}), "needs a newer turnstream"),
        (lambda directory: update_manifest(directory, {"sha256": {"../outside.txt": ""}}), "is corrupt"),
    ],
)
def test_corrupt_bundle_is_rejected(directory, corrupt_bundle, message):
    corrupt_bundle(directory)
    with pytest.raises(TurnstreamError, match=message):
        load_bundle(directory)


def test_graph_cannot_read_external_files(directory, monkeypatch):
    files = dict(load_bundle(directory).files)
    graph = onnx.load_from_string(files["acts/step.onnx"])
    onnx.save(graph, directory / "step.onnx", save_as_external_data=True, location="outside.bin")
    monkeypatch.chdir(directory)
    with pytest.raises(TurnstreamError, match="does not load"):
        LoadedModel(Bundle(files | {"acts/step.onnx": (directory / "step.onnx").read_bytes()}))


def test_symlink_outside_the_bundle_is_rejected(directory):
    (directory / "MODEL_CARD.md").rename(directory.parent / "card")
    (directory / "MODEL_CARD.md").symlink_to(directory.parent / "card")
    with pytest.raises(TurnstreamError, match="outside the bundle"):
        load_bundle(directory)


@pytest.mark.parametrize(("field", "message"), [("labels", "does not match its network"), ("words", "fails on sample")])
def test_inconsistent_bundle_fails_validation(field, message):
    files = load_starter("starter").files
    info = orjson.loads(files["acts/model.json"])
    info[field].append("extra")
    with pytest.raises(TurnstreamError, match=message):
        load_and_validate_model(Bundle({**files, "acts/model.json": orjson.dumps(info)}))


def test_resolver_uses_registry_url_and_ignores_the_environment(tmp_path, monkeypatch):
    registry_url = str(tmp_path / "registry")
    with pytest.raises(TurnstreamError, match="has no `current` version"):
        resolve_bundle("current", registry_url)
    Registry(registry_url).publish_bundle(STUB_BUNDLE)
    assert resolve_bundle("current", registry_url) == resolve_bundle(STUB_BUNDLE.version, registry_url) == STUB_BUNDLE
    monkeypatch.setenv("TURNSTREAM_REGISTRY", registry_url)
    with pytest.raises(TurnstreamError, match="no model `current`"):
        resolve_bundle("current", None)
