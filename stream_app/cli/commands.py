"""Arguments and options of the top-level subcommands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_app.cli.common import run_async

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper
    from stream_app.settings import Settings

_INPUT_PATH = click.Path(exists=True, allow_dash=True)
_mapping_option = click.option(
    "--mapping", help="For records with another schema: a YAML mapping file, or the name of a shipped mapping."
)
_encoding_option = click.option("--encoding", help="The encoding of text files, such as cp1250. Default: detected.")


def _load_mapper(mapping: str | None) -> RecordMapper | None:
    if mapping is None:
        return None
    from models.mapping.loader import load_mapper

    return load_mapper(mapping)


def _load_settings() -> Settings:
    from stream_app.settings import load_settings

    return load_settings()


@click.command("label")
@click.argument("file", type=_INPUT_PATH, default="-")
@click.option("--model", default="starter", help="A bundle directory, a starter name or a registry version.")
@_mapping_option
@_encoding_option
@click.option("--output", "output_path", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["jsonl", "csv", "parquet", "table"]),
    help="Default: from the extension of --output, or table on a terminal, or jsonl.",
)
@click.option("--summaries", is_flag=True, help="Write one summary for each conversation instead of labels.")
@click.option("--keep-columns", is_flag=True, help="Copy all fields of each input record into its label.")
@click.option("--text", "include_text", is_flag=True, help="Copy each utterance's text into its label.")
@click.option("--explain", is_flag=True, help="Add the act model's attention weight for each token.")
@click.option(
    "--processes",
    "process_count",
    type=click.IntRange(1, 64),
    help="Number of processes for a large file. Default: one per core.",
)
def label_command(file: str, mapping: str | None, **options: Any) -> None:
    """Label a transcript file, or standard input. Needs no server."""
    from stream_app.cli.label import label_transcript

    label_transcript(file, mapper=_load_mapper(mapping), **options)


@click.command("send")
@click.argument("file", type=_INPUT_PATH)
@_mapping_option
@_encoding_option
def send_command(file: str, mapping: str | None, encoding: str | None) -> None:
    """Send a transcript file to the input topic, keyed by conversation ID."""
    from stream_app.cli.send import send_file

    run_async(send_file(file, _load_mapper(mapping), _load_settings(), encoding))


@click.command("tail")
@click.argument("events", type=click.Choice(["labels", "segments", "summaries", "dead-letters"]), default="labels")
@click.option("--new", "only_new", is_flag=True, help="Start at the end of the topic.")
@click.option("--count", "max_count", type=click.IntRange(1), help="Stop after this many events.")
@click.option("--format", "output_format", type=click.Choice(["jsonl", "table"]), help="Default: table on a terminal.")
def tail_command(events: str, only_new: bool, max_count: int | None, output_format: str | None) -> None:
    """Print a topic's events, and wait for more."""
    from stream_app.cli.tail import tail_topic

    settings = _load_settings()
    topics = {
        "labels": settings.labels_topic,
        "segments": settings.segments_topic,
        "summaries": settings.summaries_topic,
        "dead-letters": settings.dead_letter_topic,
    }
    topic = topics[events]
    if topic is None:
        raise click.UsageError("set TURNSTREAM_SUMMARIES_TOPIC to the topic that the workers use")
    if events != "labels":  # the table has only label columns
        output_format = "jsonl"
    elif output_format is None:
        output_format = "table" if sys.stdout.isatty() else "jsonl"
    run_async(tail_topic(settings, topic, output_format, from_start=not only_new, max_count=max_count))


@click.command("show")
@click.argument("conversation_id")
def show_command(conversation_id: str) -> None:
    """Print a conversation's current topic, segment, act counts and model version, from Redis."""
    from stream_app.cli.show import show_conversation

    show_conversation(conversation_id, _load_settings())


@click.command("schema")
@click.argument("event", type=click.Choice(["utterance", "label", "segment", "summary", "dead-letter"]))
def schema_command(event: str) -> None:
    """Print an event's JSON Schema."""
    from models.records.events import build_json_schema

    click.echo(build_json_schema(event))


@click.command("doctor")
def doctor_command() -> None:
    """Check Kafka, Redis and the registry, and suggest a fix for each problem."""
    from stream_app.cli.doctor import run_diagnostics

    run_async(run_diagnostics(_load_settings()))


@click.command("forget")
@click.argument("conversation_id")
def forget_command(conversation_id: str) -> None:
    """Permanently delete a conversation's state."""
    from stream_app.cli.forget import forget_conversation

    run_async(forget_conversation(conversation_id, _load_settings()))


@click.command("reset")
@click.option("--to", "target", required=True, help="earliest, latest, or a time such as 2027-01-04T10:00Z.")
def reset_command(target: str) -> None:
    """Delete all conversation state, and reset the group's offsets. Stop the workers first."""
    from stream_app.cli.reset import reset_group

    settings = _load_settings()
    if sys.stdin.isatty():
        click.confirm(f"Delete the state of every conversation in group {settings.group}?", abort=True)
    run_async(reset_group(target, settings))


@click.command("dead-letters")
@click.argument("action", type=click.Choice(["list", "resend"]), default="list")
def dead_letters_command(action: str) -> None:
    """List the rejected records, or resend those that are now valid."""
    from stream_app.cli.dead_letters import list_dead_letters, resend_dead_letters

    run_action = list_dead_letters if action == "list" else resend_dead_letters
    run_async(run_action(_load_settings()))


COMMANDS = (
    label_command,
    send_command,
    tail_command,
    show_command,
    schema_command,
    doctor_command,
    forget_command,
    reset_command,
    dead_letters_command,
)
