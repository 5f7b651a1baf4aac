"""The `turnstream-train topics` command."""

from typing import TYPE_CHECKING, Any

import click

from training.cli.common import INPUT_PATH, OutputOptions, add_training_options, write_and_report

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper
    from training.data.corpus import Corpus
    from training.data.topic_list import Topic
    from training.trained_model import TrainedModel


@click.command("topics")
@click.option("--topics", "topics_path", type=INPUT_PATH, required=True, help="YAML: each topic and its keywords.")
@click.option("--train", "train_path", type=INPUT_PATH, help="Transcripts to train on. Default: the list alone.")
@add_training_options
@click.option(
    "--embeddings",
    "embeddings_name",
    metavar="NAME|DIR|none",
    help="Model2Vec embeddings, from Hugging Face or a directory. Default: English or multilingual, by the text.",
)
@click.option("--method", type=click.Choice(["default", "paper"]), default="default", show_default=True)
@click.option(
    "--corrections",
    "corrections_path",
    type=INPUT_PATH,
    help="Conversations with corrected topics, from `evaluate --sample`.",
)
def train_topics(
    topics_path: str,
    train_path: str | None,
    mapper: RecordMapper | None,
    encoding: str | None,
    embeddings_name: str | None,
    method: str,
    corrections_path: str | None,
    seed: int,
    **output_arguments: Any,
) -> None:
    """Build a topic model from a topic list, and train it on unlabelled transcripts if there are any."""
    if corrections_path and method != "default":
        raise click.UsageError(f"--corrections requires --method default, not {method}")
    if not train_path and (corrections_path or method != "default"):
        raise click.UsageError(f"{'--corrections' if corrections_path else f'--method {method}'} requires --train")
    from training.data.corpus import read_corpus
    from training.data.topic_list import read_topics

    topics = read_topics(topics_path)
    corpus = read_corpus(train_path, mapper=mapper, encoding=encoding) if train_path else None
    corrected_corpus = read_corpus(corrections_path, ["topic"], encoding=encoding) if corrections_path else None
    # These import torch, so invalid input is reported first.
    from models.inference.model import LoadedModel
    from training.evaluation.diagnostics import format_training_summary

    output = OutputOptions(**output_arguments)
    writer = output.create_writer()
    held_out = output.read_held_out("topics", mapper, encoding)
    if corpus is None:
        write_and_report(writer, _build_from_list(topics, embeddings_name), held_out)
        return
    trained = _train_on_transcripts(corpus, topics, method, embeddings_name, seed, corrected_corpus)
    bundle = write_and_report(writer, trained, held_out)
    click.echo(format_training_summary(LoadedModel(bundle), corpus), err=True)


def _build_from_list(topics: list[Topic], embeddings_name: str | None) -> TrainedModel:
    from training.data.static_embeddings import load_default_embeddings, select_embeddings
    from training.topics.default.train import build_list_model

    texts = [text for topic in topics for text in topic.texts]
    # Without transcripts, embeddings are the only source of other words, so a failed download is an error.
    embeddings = select_embeddings(embeddings_name, texts) if embeddings_name else load_default_embeddings(texts)
    if embeddings is None:
        click.echo("building without pretrained embeddings: the model knows only the words of the list", err=True)
    return build_list_model(topics, embeddings)


def _train_on_transcripts(
    corpus: Corpus,
    topics: list[Topic],
    method: str,
    embeddings_name: str | None,
    seed: int,
    corrected_corpus: Corpus | None,
) -> TrainedModel:
    from training.data.static_embeddings import select_embeddings
    from training.topics.default.train import train_topic_model
    from training.topics.paper.train import PaperTrainer

    embeddings = select_embeddings(embeddings_name, corpus.texts)
    source = f"with the embeddings {embeddings.name}" if embeddings else "without pretrained embeddings"
    click.echo(f"training on {len(corpus.turns):,} utterances {source}", err=True)
    if method == "paper":
        return PaperTrainer(corpus, topics, seed, embeddings).train()
    return train_topic_model(corpus, topics, embeddings, seed, corrected_corpus)
