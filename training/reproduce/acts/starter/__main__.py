"""`make starter`: build the `starter` bundle from public corpora."""

from pathlib import Path

import click

from models.errors import TurnstreamError
from training.data.static_embeddings import ENGLISH_EMBEDDINGS, load_embeddings
from training.export.bundle_writer import BundleWriter
from training.reproduce.acts.starter.bundle import build_starter_bundle
from training.reproduce.acts.starter.train import TURN_COUNTS, Recipe, StarterTrainer
from training.reproduce.corpora import find_corpora


@click.command()
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output_directory", type=click.Path(file_okay=False, path_type=Path))
def main(corpora: Path, output_directory: Path) -> None:
    """Train both models on CORPORA, which has one directory of splits for each corpus, and write the bundle."""
    try:
        for name in TURN_COUNTS:
            find_corpora(corpora, [name])
        writer = BundleWriter(directory=output_directory, overwrite=True)
        embeddings = load_embeddings(ENGLISH_EMBEDDINGS)
        act_model = StarterTrainer(corpora, Recipe(), embeddings).train_model()
        bundle = build_starter_bundle(corpora, act_model, embeddings)
        writer.save_bundle(bundle)
    except TurnstreamError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"wrote version {bundle.version} to {output_directory}", err=True)


if __name__ == "__main__":
    main()
