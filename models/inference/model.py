"""A bundle loaded for inference, and the interface that selects one for each conversation."""

from itertools import chain
from typing import Protocol, Self

import msgspec

from models.bundles.bundle import LEXICON_NAME, Bundle, ModelInfo
from models.bundles.resolver import BundleSet
from models.features.tokenization import PieceTokenizer, Vocabulary
from models.inference.onnx_runner import OnnxRunner
from models.records.events import ActGroup


class ModelSelector(Protocol):
    """Selects the model version for a conversation. An exception from either method propagates from the engine."""

    def select_model(self, conversation_id: str, tenant: str | None) -> LoadedModel:
        """Return the model for a conversation that starts a new context."""

    def get_model(self, version: str, tenant: str | None) -> LoadedModel | None:
        """Return the model for a conversation that is running on `version`, or None if that is out of service."""


class ActFields(msgspec.Struct, frozen=True, gc=False):
    """The `act`, `act_name` and `act_group` fields of a label."""

    act: str | None = None
    name: str | None = None
    group: ActGroup | None = None


class LoadedModel:
    """The runners of one bundle. It is also a `ModelSelector` that only selects itself.

    Attributes:
        version: The bundle's version.
        acts: The act runner, or None if the bundle has no act model.
        topics: The topic runner, or None if the bundle has no topic model.
        piece_tokenizers: Those tokenizers of the runners that can share the splitting of texts.
        act_fields: The label fields by act ID. Without an act model, the only entry has null fields.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.version = bundle.version
        infos = {task: bundle.read_model_info(task) for task in bundle.tasks}
        # If both models use a `Vocabulary`, they share one, and each text is tokenized once.
        word_lists = [info.words for task, info in infos.items() if task == "acts" or LEXICON_NAME not in bundle.files]
        vocabulary = Vocabulary(list(dict.fromkeys(chain.from_iterable(word_lists))))
        runners = {task: OnnxRunner(bundle, task, info, vocabulary) for task, info in infos.items()}
        self.acts = runners.get("acts")
        self.topics = runners.get("topics")
        self.piece_tokenizers = [
            runner.tokenizer for runner in runners.values() if isinstance(runner.tokenizer, PieceTokenizer)
        ]
        self.act_fields = _build_act_fields(self.acts.info) if self.acts else [ActFields()]

    def select_model(self, conversation_id: str, tenant: str | None) -> Self:
        """Return this model for every conversation."""
        return self

    def get_model(self, version: str, tenant: str | None) -> Self | None:
        """Return this model if it has `version`, and None otherwise."""
        return self if version == self.version else None


class TenantModels:
    """A `ModelSelector` with one fixed model for each tenant. It loads a tenant's model on first use."""

    def __init__(self, bundles: BundleSet) -> None:
        self.default = LoadedModel(bundles.default)
        self._bundles = bundles.by_tenant
        self._models = {self.default.version: self.default}
        self._versions = {tenant: bundle.version for tenant, bundle in bundles.by_tenant.items()}

    def select_model(self, conversation_id: str, tenant: str | None) -> LoadedModel:
        """Return the model of `tenant`, or the default model if it has none."""
        if tenant is None or tenant not in self._versions:
            return self.default
        version = self._versions[tenant]
        if version not in self._models:
            self._models[version] = LoadedModel(self._bundles[tenant])
        return self._models[version]

    def get_model(self, version: str, tenant: str | None) -> LoadedModel | None:
        """Return the model of `tenant` if it has `version`, and None otherwise."""
        return self.select_model("", tenant).get_model(version, tenant)


def _build_act_fields(info: ModelInfo) -> list[ActFields]:
    return [
        ActFields(act, info.label_names.get(act, act), info.label_groups.get(act, "other"))
        for act in map(str, info.labels)
    ]
