"""Conversion of table cells and column titles to JSON values and comparable names."""

import datetime
import math
import unicodedata
from collections.abc import Mapping
from typing import Any

import regex

MAX_EXACT_INTEGER = 2**53  # a float represents every integer below this
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MAX_BINARY_ID_BYTES = 64
_UNPRINTABLE = regex.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffd]")
_PANDAS_NULL_TYPES = ("NAType", "NaTType")  # compared by name, because pandas is optional


def parse_boolean(text: str) -> bool | None:
    """Parse true/false, yes/no and 1/0, ignoring case. Return None for any other `text`."""
    return _BOOLEANS.get(text.casefold())


def normalize_column_name(title: str) -> str:
    """Case-fold `title` and keep its alphanumeric characters, so that `Conversation ID` matches `conversationId`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", title).casefold())) or title


def to_json_value(value: Any) -> Any:
    """Convert a typed cell to JSON types, recursively."""
    match value:
        case int() | None:
            return value
        case str():
            return str.__str__(value)  # a plain string, also for NumPy's subclass
        case float():
            return _convert_float(value)
        case Mapping():
            return {str(name): to_json_value(item) for name, item in value.items()}
        case list() | tuple():
            return list(map(to_json_value, value))
        case bytes():
            return _convert_bytes(value)
    return _convert_library_value(value)


def _convert_library_value(value: Any) -> Any:
    """Convert a date, a time, or a value of NumPy or pandas."""
    type_name = type(value).__name__
    if type_name in _PANDAS_NULL_TYPES:
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if type_name == "datetime64":  # at nanosecond resolution, `tolist` returns an integer
        value = value.astype("datetime64[us]")
    return to_json_value(value.tolist()) if hasattr(value, "tolist") else str(value)


def _convert_bytes(value: bytes) -> str:
    """Decode UTF-8 text. Other bytes, such as a UUID, become hexadecimal so that distinct values stay distinct."""
    if len(value) > _MAX_BINARY_ID_BYTES:
        return value.decode(errors="backslashreplace")
    text = value.decode(errors="replace")
    return value.hex() if _UNPRINTABLE.search(text) else text


def _convert_float(value: float) -> float | int | None:
    """Restore nulls and integers: an integer column with missing values is often stored as floats with NaN."""
    if math.isnan(value):
        return None
    if value.is_integer() and abs(value) < MAX_EXACT_INTEGER:
        return int(value)
    return float(value)
