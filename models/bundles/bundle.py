"""The bundle: an immutable, checksummed directory with an act model, a topic model or both."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from models.errors import TurnstreamError
from models.features.words import Lexicon
from models.io.atomic import write_directory_atomic
from models.io.versioned_json import check_format_version, decode_json
from models.records.events import ActGroup

BUNDLE_FORMAT_VERSION = 2
LEXICON_NAME = "topics/lexicon.json"  # added by format 2, with the tokenizer of `TopicFilter`
MANIFEST_NAME = "bundle.json"

type Task = Literal["acts", "topics"]
TASKS: tuple[Task, ...] = ("acts", "topics")
_FileName = Annotated[str, msgspec.Meta(pattern=r"\A((acts|topics)/)?\w+\.\w+\Z")]  # prevents path traversal


class ModelCard(msgspec.Struct, kw_only=True):
    """The provenance and held-out scores of one model."""

    corpus_name: str = msgspec.field(name="data")
    conversation_count: int = msgspec.field(name="conversations")
    utterance_count: int = msgspec.field(name="utterances")
    credit: str | None
    licence: str | None
    settings: dict[str, Any]
    scores: dict[str, dict[str, float]] = {}  # by data split, then by metric


class ModelInfo(msgspec.Struct, kw_only=True):
    """The content of a task's `model.json`."""

    card: ModelCard
    network_config: dict[str, Any] = msgspec.field(name="shape")
    labels: list[str | None]  # by label ID; None means "no listed topic"
    roles: list[str]
    words: list[str]
    label_names: dict[str, str] = msgspec.field(name="names", default_factory=dict)
    label_groups: dict[str, ActGroup] = msgspec.field(name="groups", default_factory=dict)
    keywords: dict[str, list[str]] = {}
    ambiguous_keywords: dict[str, list[str]] | msgspec.UnsetType = msgspec.UNSET  # only in format 2


class _Manifest(msgspec.Struct):
    format: int
    sha256: dict[_FileName, str]


@dataclass(frozen=True)
class Bundle:
    """The files of a bundle by relative path, excluding the manifest."""

    files: Mapping[str, bytes]

    @cached_property
    def checksums(self) -> dict[str, str]:
        """The hexadecimal SHA-256 of each file, sorted by name."""
        return {name: hashlib.sha256(self.files[name]).hexdigest() for name in sorted(self.files)}

    @cached_property
    def manifest(self) -> bytes:
        """The content of `bundle.json`. It states the oldest format that fits, so older bundles keep their versions."""
        format_version = BUNDLE_FORMAT_VERSION if LEXICON_NAME in self.files else 1
        return msgspec.json.format(msgspec.json.encode(_Manifest(format_version, self.checksums))) + b"\n"

    @property
    def version(self) -> str:
        """A hash of the content, so that one version never identifies two models."""
        return hashlib.sha256(self.manifest).hexdigest()[:12]

    @property
    def tasks(self) -> list[Task]:
        """The tasks for which the bundle has a model."""
        return [task for task in TASKS if f"{task}/model.json" in self.files]

    def get_file(self, name: str) -> bytes:
        """Return the content of the file `name`, or raise `TurnstreamError`."""
        if name not in self.files:
            raise TurnstreamError(f"bundle {self.version} has no {name}")
        return self.files[name]

    def get_task_files(self, task: Task) -> dict[str, bytes]:
        """Return the files of the model for `task`."""
        return {name: data for name, data in self.files.items() if name.startswith(f"{task}/")}

    def read_model_info(self, task: Task) -> ModelInfo:
        """Decode the `model.json` of `task` into a new `ModelInfo`."""
        name = f"{task}/model.json"
        return decode_json(self.get_file(name), ModelInfo, f"{name} of bundle {self.version}")

    def read_lexicon(self, task: Task) -> Lexicon | None:
        """Decode the lexicon of `task`, or return None if its model has none."""
        if task != "topics" or LEXICON_NAME not in self.files:
            return None
        return decode_json(self.files[LEXICON_NAME], Lexicon, f"{LEXICON_NAME} of bundle {self.version}")

    def save(self, directory: Path, *, overwrite: bool = False) -> None:
        """Write the bundle atomically. With `overwrite`, the existing content of `directory` is deleted."""
        try:
            write_directory_atomic(directory, {**self.files, MANIFEST_NAME: self.manifest}, overwrite=overwrite)
        except OSError as error:
            raise TurnstreamError(f"cannot write the bundle to {directory}: {error.strerror}") from None


def read_bundle(read_file: Callable[[str], bytes], location: str) -> Bundle:
    """Read the files that the manifest lists, and verify their checksums.

    Args:
        read_file: Returns the content at a relative path, or raises `FileNotFoundError`.
        location: Names the bundle in error messages.
    """
    description = f"{MANIFEST_NAME} in {location}"
    try:
        manifest = read_file(MANIFEST_NAME)
        check_format_version(manifest, BUNDLE_FORMAT_VERSION, description)
        expected_checksums = decode_json(manifest, _Manifest, description).sha256
        bundle = Bundle({name: read_file(name) for name in expected_checksums})
    except FileNotFoundError as error:
        raise TurnstreamError(f"{location} is not a complete bundle: {error.filename or error} is missing") from None
    for name, checksum in bundle.checksums.items():
        if checksum != expected_checksums[name]:
            raise TurnstreamError(f"{name} in {location} does not match its checksum; copy the bundle again")
    if not bundle.tasks:
        raise TurnstreamError(f"{location} contains neither an act model nor a topic model")
    return bundle


def load_bundle(directory: Path) -> Bundle:
    """Read and verify the bundle in `directory`, rejecting symbolic links that lead outside it."""

    def read_file(name: str) -> bytes:
        path = directory / name
        if not path.resolve().is_relative_to(directory.resolve()):
            raise TurnstreamError(f"{name} in {directory} is a symbolic link to a path outside the bundle")
        return path.read_bytes()

    try:
        return read_bundle(read_file, str(directory))
    except OSError as error:
        raise TurnstreamError(f"cannot read the bundle in {directory}: {error.strerror}") from None
