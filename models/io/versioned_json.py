"""Decoding of stored JSON documents that carry a `format` version."""

import msgspec

from models.errors import TurnstreamError


class _FormatHeader(msgspec.Struct):
    format: int


def decode_json[T](data: bytes, target_type: type[T], description: str) -> T:
    """Decode and validate `data` as `target_type`. `description` names the document in the error message."""
    try:
        return msgspec.json.decode(data, type=target_type)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise TurnstreamError(f"{description} is corrupt: {error}") from None


def check_format_version(data: bytes, max_version: int, description: str) -> None:
    """Raise `TurnstreamError` if the document's `format` is missing or greater than `max_version`."""
    version = decode_json(data, _FormatHeader, description).format
    if version > max_version:
        raise TurnstreamError(
            f"{description} has format {version}, which needs a newer turnstream; "
            f"this release reads up to format {max_version}"
        )
