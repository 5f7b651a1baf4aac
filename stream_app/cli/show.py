"""`turnstream show`."""

import json

import click
import msgspec

from models.errors import TurnstreamError
from stream_app.client import ConversationClient
from stream_app.settings import Settings


def show_conversation(conversation_id: str, settings: Settings) -> None:
    """Print the conversation as JSON."""
    with ConversationClient(settings) as client:
        snapshot = client.get_conversation(conversation_id)
    if snapshot is None:
        raise TurnstreamError(
            f"group {settings.group} has no state for that conversation on topic {settings.keyed_topic}: "
            "it has not been labelled yet, has expired or was forgotten"
        )
    # json escapes every non-ASCII character, so an ID or a label cannot control the terminal.
    click.echo(json.dumps(msgspec.to_builtins(snapshot), indent=2))
