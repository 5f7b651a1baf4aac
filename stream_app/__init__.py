"""The serving side of turnstream: the Kafka worker, the `turnstream` command and `Labeler`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

# `faust -A` prepends the working directory to sys.path, where a user's `models` package would shadow this one.
sys.path.insert(0, str(Path(__file__).parent.parent))
try:
    from models.errors import InvalidRecordError, TurnstreamError
finally:
    del sys.path[0]

if TYPE_CHECKING:
    from stream_app.client import ConversationClient
    from stream_app.offline.labeler import Labeler

__all__ = ["ConversationClient", "InvalidRecordError", "Labeler", "TurnstreamError"]
_LAZY_MODULES = {"ConversationClient": "stream_app.client", "Labeler": "stream_app.offline.labeler"}


def __getattr__(name: str) -> Any:
    """Import a class on first use, so that `--help` does not load ONNX Runtime."""
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_MODULES[name]), name)
