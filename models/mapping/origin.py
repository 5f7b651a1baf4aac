"""The part of a mapping's `_origin` that describes a file."""

from typing import NamedTuple

ORIGIN_FIELD = "_origin"


class FileOrigin(NamedTuple):
    """The file that a record was read from.

    Attributes:
        stem: `_origin.file`.
        directory: `_origin.directory`.
        default_key: The conversation ID of a record without one, if the whole file is one conversation.
    """

    stem: str | None = None
    directory: str | None = None
    default_key: bytes | None = None


NO_FILE = FileOrigin()
