"""Model loading and unloading."""

import asyncio
import weakref
from unittest.mock import Mock

import pytest
from prometheus_client import CollectorRegistry

from models.bundles.bundle import Bundle
from models.bundles.registry import Registry
from models.bundles.starters import load_starter
from models.inference import validation
from stream_app.pipeline import model_manager
from stream_app.pipeline.model_manager import ModelManager, ModelNotLoadedError
from stream_app.settings import Settings


@pytest.mark.slow
def test_each_published_version_is_served_and_previous_version_is_freed(tmp_path):
    settings = Settings(registry=str(tmp_path), idle_seconds=1e-9)
    files = load_starter("switchboard").files
    registry = Registry(settings.registry)
    manager = ModelManager(settings)
    runner_references = []
    for index in range(4):
        bundle = Bundle({**files, "note.txt": bytes([index])})
        registry.publish_bundle(bundle, promote=True)
        asyncio.run(manager.apply_routing(registry.read_routing()))
        assert manager.select_model("c").version == bundle.version
        runner_references.append(weakref.ref(manager.select_model("c").acts))
    assert [reference() is not None for reference in runner_references] == [False, False, False, True]


def test_version_that_fails_to_load_is_out_of_service():
    manager = ModelManager(Settings(model="switchboard"))
    with pytest.raises(ModelNotLoadedError, match="0123456789ab"):
        manager.get_model("0123456789ab")
    assert asyncio.run(manager.load_model("0123456789ab")) is None
    assert manager.get_model("0123456789ab") is None


class PanicError(BaseException):
    """Like the exception of a panic in a Rust extension, this is not an `Exception`."""


class PollingScenario:
    """A manager that serves a published version and polls its registry."""

    def __init__(self, directory):
        self.directory = directory
        self.metrics_registry = CollectorRegistry()
        self.first_version = self.publish_version(b"first")
        self.manager = ModelManager(Settings(registry=str(directory)), self.metrics_registry)

    def publish_version(self, note):
        bundle = Bundle({**load_starter("switchboard").files, "note.txt": note})
        return Registry(str(self.directory)).publish_bundle(bundle).current

    def get_version(self):
        return self.manager.select_model("c").version

    def count_errors(self, kind):
        return self.metrics_registry.get_sample_value("turnstream_model_errors_total", {"kind": kind})

    def poll_until(self, condition):
        async def run_polls():
            task = asyncio.create_task(self.manager.poll_registry())
            async with asyncio.timeout(30):
                while not condition():
                    assert not task.done()
                    await asyncio.sleep(0.01)

        asyncio.run(run_polls())


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    monkeypatch.setattr(model_manager, "POLL_INTERVAL_SECONDS", 0.01)
    return PollingScenario(tmp_path / "registry")


@pytest.mark.parametrize("error_type", [KeyError, PanicError])
def test_polling_continues_after_an_unexpected_load_error(scenario, error_type, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(validation, "LoadedModel", Mock(side_effect=error_type))
        scenario.publish_version(b"invalid")
        scenario.poll_until(lambda: scenario.count_errors("bundle"))
    assert scenario.get_version() == scenario.first_version
    valid_version = scenario.publish_version(b"valid")
    scenario.poll_until(lambda: scenario.get_version() == valid_version)


def test_model_is_retained_when_the_registry_is_renamed(scenario):
    scenario.directory.rename(scenario.directory.with_name("renamed"))
    scenario.poll_until(
        lambda: scenario.count_errors("registry") >= 2 or scenario.get_version() != scenario.first_version
    )
    assert scenario.get_version() == scenario.first_version
