"""Builds a scored bundle from a trained model and writes it to the output directory."""

import os
from dataclasses import dataclass
from pathlib import Path

from models.bundles.bundle import MANIFEST_NAME, TASKS, Bundle, load_bundle
from models.errors import TurnstreamError
from models.inference.model import LoadedModel
from training.data.corpus import Corpus
from training.evaluation.scoring import score_model
from training.export.model_card import attach_model_card
from training.export.onnx_export import export_model
from training.export.provenance import merge_notices
from training.trained_model import TrainedModel


@dataclass(frozen=True, kw_only=True)
class BundleWriter:
    """The output of a training command. Construct it before training, so that a bad `directory` fails early."""

    directory: Path
    overwrite: bool = False
    base: Bundle | None = None  # supplies the model of the other task
    credit: str | None = None
    licence: str | None = None

    def __post_init__(self) -> None:
        _check_output_directory(self.directory, overwrite=self.overwrite)

    def write_bundle(self, trained: TrainedModel, held_out: dict[str, Corpus]) -> Bundle:
        """Build the bundle of `trained`, with its scores on `held_out`, and save it atomically."""
        card = trained.info.card
        card.credit = merge_notices(self.credit, card.credit)
        card.licence = merge_notices(self.licence, card.licence)
        bundle = build_bundle(trained, self.base, held_out)
        self.save_bundle(bundle)
        return bundle

    def save_bundle(self, bundle: Bundle) -> None:
        """Save `bundle`. If `directory` became unusable during training, save it next to `directory` and raise."""
        try:
            _check_output_directory(self.directory, overwrite=self.overwrite)
        except TurnstreamError as error:
            fallback_directory = Path(f"{self.directory.resolve()}-{bundle.version}")
            bundle.save(fallback_directory)
            raise TurnstreamError(f"{error}\nThe trained bundle was written to {fallback_directory} instead.") from None
        # The directory may exist without files even when `overwrite` is false.
        bundle.save(self.directory, overwrite=True)


def build_bundle(
    trained: TrainedModel, base: Bundle | None = None, held_out: dict[str, Corpus] | None = None
) -> Bundle:
    """Export `trained`, record its scores on each `held_out` split in its card, and add the other model of `base`."""
    files = export_model(trained)
    model = LoadedModel(Bundle(files))
    for split, corpus in (held_out or {}).items():
        scores = score_model(model, corpus)
        if scores:
            trained.info.card.scores[split] = scores[trained.task].to_dict()
    if base:
        [other_task] = set(TASKS) - {trained.task}
        files = files | base.get_task_files(other_task)
    return attach_model_card(Bundle(files), trained.task, trained.info)


def _check_output_directory(directory: Path, *, overwrite: bool) -> None:
    """Raise unless `directory` is writable and holds either no file or, with `overwrite`, exactly one bundle."""
    existing_path = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing_path.is_dir() or not os.access(existing_path, os.W_OK):
        raise TurnstreamError(f"cannot write to {directory}: {existing_path} is not a writable directory")
    names = {path.relative_to(directory).as_posix() for path in directory.rglob("*") if not path.is_dir()}
    if not names:
        return
    if MANIFEST_NAME not in names or names - {MANIFEST_NAME, *load_bundle(directory).files}:
        raise TurnstreamError(f"{directory} contains files that are not part of a bundle; choose another --out")
    if not overwrite:
        raise TurnstreamError(f"{directory} already contains a bundle; choose another --out, or add --overwrite")
