"""Options and helpers that the commands share."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from models.bundles.bundle import Bundle, Task
    from models.mapping.mapper import RecordMapper
    from training.data.corpus import Corpus
    from training.export.bundle_writer import BundleWriter
    from training.trained_model import TrainedModel

INPUT_PATH = click.Path(exists=True, allow_dash=True)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The options of `acts` and `topics` that affect the bundle but not the training."""

    output_directory: Path
    base_name: str | None
    test_path: str | None
    credit: str | None
    licence: str | None
    overwrite: bool

    def create_writer(self) -> BundleWriter:
        """Return the writer, after checking that the output directory is usable."""
        from training.export.bundle_writer import BundleWriter

        replaces_base = bool(self.base_name and Path(self.base_name).resolve() == self.output_directory.resolve())
        return BundleWriter(
            directory=self.output_directory,
            overwrite=self.overwrite or replaces_base,
            base=resolve_optional_bundle(self.base_name),
            credit=self.credit,
            licence=self.licence,
        )

    def read_held_out(self, task: Task, mapper: RecordMapper | None, encoding: str | None) -> dict[str, Corpus]:
        """Return the test corpus by split name, if there is one."""
        from training.data.corpus import read_corpus
        from training.evaluation.scoring import GOLD_FIELDS

        return {"test": read_corpus(self.test_path, [GOLD_FIELDS[task]], mapper, encoding)} if self.test_path else {}


def get_registry_url() -> str | None:
    """Return the registry URL from the environment."""
    return os.environ.get("TURNSTREAM_REGISTRY")


def resolve_optional_bundle(name: str | None) -> Bundle | None:
    """Return the bundle that `name` refers to, or None without a name."""
    from models.bundles.resolver import resolve_bundle

    return resolve_bundle(name, get_registry_url()) if name else None


def _load_mapper(context: click.Context, parameter: click.Parameter, name: str | None) -> RecordMapper | None:
    if name is None:
        return None
    from models.mapping.loader import load_mapper

    return load_mapper(name)


def write_and_report(writer: BundleWriter, trained: TrainedModel, held_out: dict[str, Corpus]) -> Bundle:
    """Write the bundle, and print its scores and version."""
    bundle = writer.write_bundle(trained, held_out)
    for split, scores in trained.info.card.scores.items():
        click.echo(f"{split} accuracy {scores['accuracy']:.1%}", err=True)
    click.echo(f"wrote version {bundle.version} to {writer.directory}", err=True)
    return bundle


def add_input_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say how to read transcripts."""
    add_mapping = click.option(
        "--mapping",
        "mapper",
        callback=_load_mapper,
        help="For records of another shape: a YAML file, or a shipped mapping's name.",
    )
    add_encoding = click.option("--encoding", help="The encoding of text files, such as cp1250. Default: detected.")
    return add_mapping(add_encoding(command))


def add_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `acts` and `topics` share."""
    options: list[Callable[..., Callable[..., None]]] = [
        add_input_options,
        click.option(
            "--out", "output_directory", type=click.Path(path_type=Path), required=True, help="Bundle directory."
        ),
        click.option("--base", "base_name", help="A bundle from which to copy the other task's model."),
        click.option("--test", "test_path", type=INPUT_PATH, help="Labelled transcripts to score for the model card."),
        click.option("--seed", type=click.IntRange(0), default=0, show_default=True),
        click.option("--credit", help="The data's attribution, for the model card."),
        click.option("--licence", help="The data's licence, for the model card."),
        click.option("--overwrite", is_flag=True, help="Replace a bundle that is already in --out."),
    ]
    for add_option in reversed(options):
        command = add_option(command)
    return command
