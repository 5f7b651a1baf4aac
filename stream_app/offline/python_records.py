"""Conversion of Python objects, including those of NumPy and pandas, to records of JSON values."""

from collections.abc import Iterable, Mapping
from typing import Any

from models.errors import InvalidRecordError
from models.records.coercion import to_json_value
from models.records.utterance import Utterance

_JSON_SCALAR_TYPES = frozenset((str, int, bool, type(None)))


def is_pandas_row(value: Any) -> bool:
    """Return whether `value` is a pandas Series whose index holds field names, such as `frame.iloc[0]`."""
    if not (hasattr(value, "iloc") and getattr(value, "ndim", None) == 1):
        return False
    return all(isinstance(name, str) for name in value.index) and not all(isinstance(cell, Mapping) for cell in value)


def convert_record(record: Any, field_names: Iterable[str]) -> Any:
    """Return a copy of `record` as a dict, with JSON values in `field_names`. Return any other value unchanged."""
    if type(record) is dict or isinstance(record, Mapping) or is_pandas_row(record):
        fields = dict(record)
    elif hasattr(record, "_asdict"):  # a row of `itertuples`
        fields = record._asdict()
    else:
        return record
    if not _JSON_SCALAR_TYPES.issuperset(map(type, fields.values())):
        for name in fields.keys() & field_names:
            value = fields[name]
            if not (type(value) is float and value.is_integer()):  # a timestamp of 5.0 is copied unchanged
                fields[name] = _convert_value(name, value)
    return fields


def validate_unicode(utterance: Utterance) -> None:
    """Reject a lone surrogate, which a Python string can hold but UTF-8 cannot."""
    strings = (
        f"{utterance.conversation_id}{utterance.speaker}{utterance.utterance_id}{utterance.timestamp}{utterance.text}"
        f"{utterance.tenant}"
    )
    if not strings.isascii():
        try:
            strings.encode()
        except UnicodeEncodeError:
            raise InvalidRecordError("wrong_type", "a field has a lone surrogate, which is not valid Unicode") from None


def _convert_value(name: str, value: Any) -> Any:
    try:
        return to_json_value(value)
    except RecursionError:
        raise InvalidRecordError("too_large", f'"{name}" is nested too deeply') from None
