"""The `turnstream-train keywords` command."""

from typing import TYPE_CHECKING

import click

from training.cli.common import INPUT_PATH, add_input_options

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper


@click.command("keywords")
@click.option("--train", "train_path", type=INPUT_PATH, required=True, help="Transcripts.")
@click.option("--topics", "topics_path", type=INPUT_PATH, help="A list to review. Without one, a list is proposed.")
@click.option(
    "--count",
    "max_topics",
    type=click.IntRange(2, 100),
    default=24,
    show_default=True,
    help="Maximum number of topics to propose.",
)
@click.option(
    "--embeddings",
    "embeddings_name",
    help="Static embeddings: a Hugging Face name, a directory or `none`. The default depends on the language.",
)
@add_input_options
def suggest_keywords(
    train_path: str,
    mapper: RecordMapper | None,
    encoding: str | None,
    topics_path: str | None,
    max_topics: int,
    embeddings_name: str | None,
) -> None:
    """Propose contact reasons and their keywords, or suggest fixes for a list of them."""
    from models.io.escaping import escape_terminal_text
    from training.data.corpus import read_corpus
    from training.data.keywords import match_keywords, subsample_corpus
    from training.data.static_embeddings import select_embeddings
    from training.data.topic_list import read_topics
    from training.topics.suggestions.proposal import propose_topics
    from training.topics.suggestions.review import ListReview

    topics = read_topics(topics_path) if topics_path else []
    matches = subsample_corpus(
        match_keywords(topics, read_corpus(train_path, mapper=mapper, encoding=encoding)), seed=0
    )
    embeddings = select_embeddings(embeddings_name, matches.corpus.texts)
    if topics:
        lines = list(ListReview(matches, embeddings).format_lines(seed=0))
    else:
        lines = propose_topics(matches.corpus, max_topics, embeddings, seed=0).splitlines()
    click.echo("\n".join(map(escape_terminal_text, lines)))
