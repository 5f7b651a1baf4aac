"""The `turnstream-train acts` command."""

from typing import TYPE_CHECKING, Any

import click

from training.acts.variants import ABLATIONS
from training.cli.common import (
    INPUT_PATH,
    OutputOptions,
    add_training_options,
    resolve_optional_bundle,
    write_and_report,
)

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper


@click.command("acts")
@click.option("--train", "train_path", type=INPUT_PATH, required=True, help="Transcripts to train on.")
@add_training_options
@click.option(
    "--dev", "dev_path", type=INPUT_PATH, help="Labelled transcripts to calibrate on. Default: a part of --train."
)
@click.option("--unlabelled", "unlabelled_path", type=INPUT_PATH, help="Transcripts without labels to learn from too.")
@click.option("--embeddings", "embeddings_name", help="For --unlabelled: a Model2Vec name, a directory, or `none`.")
@click.option("--preset", type=click.Choice(["default", "paper", "accurate"]), default="default", show_default=True)
@click.option("--variant", type=click.Choice(list(ABLATIONS)), help="For `paper`: one of its variants.")
@click.option("--encoder", help="For `accurate`: a Hugging Face model name, or a directory.")
@click.option("--fine-tune", "parent_name", help="Start from this model's act network.")
@click.option("--tags", "tags_path", type=INPUT_PATH, help="YAML: each act's name and group.")
def train_acts(
    train_path: str,
    mapper: RecordMapper | None,
    encoding: str | None,
    dev_path: str | None,
    unlabelled_path: str | None,
    embeddings_name: str | None,
    preset: str,
    variant: str | None,
    encoder: str | None,
    parent_name: str | None,
    tags_path: str | None,
    seed: int,
    **output_arguments: Any,
) -> None:
    """Train a dialogue act model on transcripts with an `act` field."""
    for option, value, required_preset in [
        ("--variant", variant, "paper"),
        ("--unlabelled", unlabelled_path, "default"),
        ("--encoder", encoder, "accurate"),
        ("--fine-tune", parent_name, "default"),
    ]:
        if value and preset != required_preset:
            raise click.UsageError(f"{option} requires --preset {required_preset}, not {preset}")
    if embeddings_name and not unlabelled_path:
        raise click.UsageError("--embeddings requires --unlabelled")
    from training.acts.distillation import train_with_unlabelled
    from training.acts.options import ActTrainingOptions
    from training.acts.tagset import read_tag_set
    from training.acts.train import train_act_model
    from training.data.corpus import read_corpus
    from training.data.static_embeddings import select_embeddings

    options = ActTrainingOptions(
        preset=preset,
        variant=variant or ActTrainingOptions.variant,
        encoder=encoder or ActTrainingOptions.encoder,
        parent=resolve_optional_bundle(parent_name),
        tags=read_tag_set(tags_path) if tags_path else None,
        seed=seed,
    )
    output = OutputOptions(**output_arguments)
    writer = output.create_writer()
    held_out = output.read_held_out("acts", mapper, encoding)
    corpus = read_corpus(train_path, ["act"], mapper, encoding)
    if dev_path:
        held_out["dev"] = read_corpus(dev_path, ["act"], mapper, encoding)
    if unlabelled_path:
        unlabelled = read_corpus(unlabelled_path, mapper=mapper, encoding=encoding)
        embeddings = select_embeddings(embeddings_name, unlabelled.texts)
        trained = train_with_unlabelled(corpus, unlabelled, held_out.get("dev"), embeddings, options)
    else:
        trained = train_act_model(corpus, held_out.get("dev"), options)
    write_and_report(writer, trained, held_out)
