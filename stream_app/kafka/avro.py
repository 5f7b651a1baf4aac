"""Decoding of Avro payloads into JSON types."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from io import BytesIO
from typing import Any

import fastavro
import orjson
from fastavro import _read_common
from fastavro.read import LOGICAL_READERS

from models.errors import InvalidRecordError
from models.records.coercion import to_json_value
from models.records.utterance import MAX_RECORD_BYTES

MAX_RECURSIVE_RECORD_BYTES = 2048  # fastavro recurses on the C stack, by up to one level per byte
MAX_ZERO_BYTE_ITEMS = 100  # of null or empty records. fastavro's default lets five bytes decode to ten million items.
MAX_DECIMAL_BYTES = 512  # conversion to `Decimal` takes quadratic time
_LENIENT_PREFIX = "lenient-"
_ENVELOPE_NAME = "_Envelope"


class AvroDecoder:
    """Decodes the payloads of one writer schema.

    Args:
        schema_texts: The JSON of every referenced schema in dependency order, and then that of the writer schema.

    Raises:
        InvalidRecordError: A schema is not valid.
    """

    def __init__(self, schema_texts: Sequence[str]) -> None:
        _configure_fastavro()
        named_schemas: dict[str, Any] = {}
        try:
            *references, schema = (_relax_schema(orjson.loads(text)) for text in schema_texts)
            for reference in references:
                fastavro.parse_schema(reference, named_schemas)
            # fastavro resolves references only inside a record. A record of one field is encoded as that field.
            envelope = {"type": "record", "name": _ENVELOPE_NAME, "fields": [{"name": "value", "type": schema}]}
            self._schema = fastavro.parse_schema(envelope, named_schemas)
        except Exception as error:  # fastavro's errors have no common base class
            raise InvalidRecordError("unknown_schema", f"not a valid Avro schema ({type(error).__name__})") from None
        self._max_bytes = MAX_RECURSIVE_RECORD_BYTES if _is_recursive(named_schemas) else MAX_RECORD_BYTES

    def decode_payload(self, payload: bytes) -> Any:
        """Return the value in `payload`, or raise `InvalidRecordError`."""
        if len(payload) > self._max_bytes:
            raise InvalidRecordError("too_large", f"the record is over its schema's limit of {self._max_bytes} bytes")
        try:
            envelope: Any = fastavro.schemaless_reader(BytesIO(payload), self._schema, None)
            return to_json_value(envelope["value"])
        except Exception as error:  # its message may quote the record, so only its type is reported
            message = f"the record does not match its schema ({type(error).__name__})"
            raise InvalidRecordError("not_avro", message) from None


@cache
def _configure_fastavro() -> None:
    """Limit zero-byte items, and register a lenient variant of each logical type."""
    _read_common.MAX_ZERO_BYTE_ITEMS = MAX_ZERO_BYTE_ITEMS  # its environment variable is read only at import
    for name, convert in list(LOGICAL_READERS.items()):
        LOGICAL_READERS[name.replace("-", f"-{_LENIENT_PREFIX}", 1)] = partial(_convert_logical_value, convert)


def _convert_logical_value(convert: Callable[..., Any], value: Any, *schemas: Any) -> Any:
    """Return `value` unconverted if Python cannot represent it, such as `Long.MAX_VALUE` in a timestamp."""
    if isinstance(value, bytes) and len(value) > MAX_DECIMAL_BYTES:
        return value
    try:
        return convert(value, *schemas)
    except ArithmeticError, LookupError, TypeError, ValueError:
        return value


def _relax_schema(schema: Any) -> Any:
    """Return `schema` with lenient logical types and without defaults.

    Decoding does not use a writer schema's defaults. Registries accept invalid ones, which fastavro rejects.
    """
    if isinstance(schema, list):
        return [_relax_schema(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    relaxed = {name: _relax_schema(value) for name, value in schema.items() if name != "default"}
    if "logicalType" in relaxed:
        relaxed["logicalType"] = f"{_LENIENT_PREFIX}{relaxed['logicalType']}"
    return relaxed


def _is_recursive(named_schemas: dict[str, Any]) -> bool:
    dependencies = {
        name: {type_name for field in schema.get("fields", ()) for type_name in _iter_type_names(field["type"])}
        for name, schema in named_schemas.items()
    }
    reachable_names = [_ENVELOPE_NAME]
    for name in reachable_names:  # the list grows during the loop
        reachable_names += dependencies.get(name, set()).difference(reachable_names)
    try:
        TopologicalSorter({name: dependencies.get(name, set()) for name in reachable_names}).prepare()
    except CycleError:
        return True
    return False


def _iter_type_names(schema: Any) -> Iterator[str]:
    """Yield the names of the types that `schema` is, or that its unions, arrays and maps contain."""
    if isinstance(schema, str):
        yield schema
    elif isinstance(schema, list):
        for member in schema:
            yield from _iter_type_names(member)
    elif schema["type"] in ("array", "map"):
        yield from _iter_type_names(schema["items" if schema["type"] == "array" else "values"])
    else:
        yield schema.get("name", "")
