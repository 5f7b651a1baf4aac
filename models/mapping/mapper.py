"""Application of a mapping to one record.

Expressions are evaluated against a scope: the record's fields, plus `_origin` and the variable of each `each` loop.
A scope has only the fields that the mapping reads, so its size does not depend on the record's.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import orjson
from jmespath.exceptions import JMESPathTypeError
from xxhash import xxh3_64_intdigest

from models.errors import InvalidRecordError
from models.mapping.expressions import (
    WHOLE_RECORD,
    Node,
    build_field_node,
    compile_getter,
    compile_predicate,
    iter_field_names,
    iter_root_fields,
)
from models.mapping.origin import NO_FILE, ORIGIN_FIELD, FileOrigin
from models.mapping.text_parts import join_text_parts
from models.records.coercion import normalize_column_name
from models.records.utterance import (
    INPUT_FIELDS,
    MAX_PASSTHROUGH_BYTES,
    Headers,
    HistoryPosition,
    ParsedRecord,
    normalize_speaker,
    parse_tenant,
    parse_utterance,
    require_object,
    validate_passthrough_fields,
)

type Scope = dict[str, Any]

_INHERITED_FIELDS = ("conversation_id", "speaker", "timestamp")  # an item without one takes the record's value
_HEADER_OVERHEAD_BYTES = 8


@dataclass(kw_only=True)
class MappingRules:
    """A parsed mapping file. The attributes after `fields` are named after the file's keys."""

    fields: dict[str, Node] = field(default_factory=dict)  # input field -> expression
    each: dict[str, Node] = field(default_factory=dict)  # loop variable -> list expression, outermost loop first
    where: Node | None = None
    end: Node | None = None
    roles: dict[str, str] = field(default_factory=dict)  # normalized speaker -> role
    keep: dict[str, Node] = field(default_factory=dict)  # passthrough field -> expression
    keep_headers: list[str] = field(default_factory=list)  # lower case
    history: bool = False


class RecordMapper:
    """Compiled `MappingRules`, which convert a record of any schema to utterances.

    Attributes:
        name: The mapping's path or shipped name, for error messages.
        rules: The parsed mapping file.
        columns: The top-level fields that the expressions read.
        text_columns: The top-level fields that contain the text. A table's header row must have one of them.
        has_tenants: Whether the mapping has a `tenant` expression.
        is_tenant_from_origin: Whether that expression reads `_origin`, which a copy of a Kafka record can lose.
    """

    def __init__(self, name: str, rules: MappingRules) -> None:
        self.name = name
        self.rules = rules
        self.columns = _list_root_fields(
            [*rules.fields.values(), *rules.each.values(), *rules.keep.values(), rules.where, rules.end]
        )
        text_node = rules.fields.get("text", build_field_node("text"))
        self.text_columns = _list_root_fields([next(iter(rules.each.values()), text_node)])
        self.has_tenants = "tenant" in rules.fields
        self.is_tenant_from_origin = ORIGIN_FIELD in _list_root_fields([rules.fields.get("tenant")])

        self._loop_getters = {name: compile_getter(node) for name, node in rules.each.items()}
        self._field_getters = {name: compile_getter(node) for name, node in rules.fields.items()}
        self._passthrough_getters = {name: compile_getter(node) for name, node in rules.keep.items()}
        self._is_selected = compile_predicate(rules.where, text_node) if rules.where else None
        self._is_end = compile_predicate(rules.end, text_node) if rules.end else self._has_end_field

        self._unmapped_fields = [name for name in INPUT_FIELDS if name not in rules.fields and name != "end"]
        self._item_variable = next(reversed(rules.each), None)
        self._is_end_per_item = not rules.each or self._depends_on_item(rules.end)
        self._items_share_id = bool(rules.each) and not self._depends_on_item(rules.fields.get("utterance_id"))
        self._reads_origin = ORIGIN_FIELD in self.columns
        self._reads_whole_record = WHOLE_RECORD in self.columns
        self._scope_fields = [*self.columns, *_INHERITED_FIELDS, "end"]
        self._list_fields = set(_list_root_fields(rules.each.values()))
        self._known_fields = {*self.columns, *rules.each}
        self._record_fields = {  # input field -> the record's fields that its expression reads
            name: [root for root in iter_root_fields(node) if root not in (*rules.each, ORIGIN_FIELD, WHOLE_RECORD)]
            for name, node in rules.fields.items()
        }

    def map_record(
        self, record: Any, event_id: str, key: bytes | None = None, headers: Headers = (), file: FileOrigin = NO_FILE
    ) -> list[ParsedRecord]:
        """Return the utterances in `record`, or an empty list if it is skipped. It may be an array of records.

        Raises:
            InvalidRecordError: The record, or any one of its items, is invalid.
        """
        if type(record) is list:
            return [
                parsed
                for index, element in enumerate(record)
                for parsed in self.map_record(require_object(element), f"{event_id}:{index}", key, headers, file)
            ]
        scope = require_object(record)
        if self._loop_getters and not self._reads_whole_record:
            scope = {name: record[name] for name in self._scope_fields if name in record}
        if self._reads_origin:
            scope = scope | {ORIGIN_FIELD: _build_origin(event_id, key, headers, file)}
        try:
            map_scope = self._map_items if self._loop_getters else self._map_scope
            parsed_records = map_scope(record, scope, event_id, key or file.default_key)
        except JMESPathTypeError as error:  # its message quotes the value, which may be the user's text
            expected_types = " or ".join(error.expected_types)
            message = f"{error.function_name}() was given {error.actual_type}, not {expected_types}"
            raise InvalidRecordError("wrong_type", message) from None
        except InvalidRecordError:  # a subclass of ValueError, which the next clause would replace
            raise
        except TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError:
            raise InvalidRecordError("wrong_type", "a mapping expression was given a value of the wrong type") from None
        if parsed_records:
            self._check_null_fields(record, parsed_records[0].fields)
            if headers:
                self._attach_headers(parsed_records, headers)
        return parsed_records

    def select_passthrough_headers(self, headers: Headers) -> Headers:
        """Return the Kafka headers that `keep_headers` lists."""
        return [(name, value) for name, value in headers if name.lower() in self.rules.keep_headers]

    def select_tenant_headers(self, headers: Headers) -> Headers:
        """Return the Kafka headers that the `tenant` expression names and `keep_headers` does not list."""
        if not self.is_tenant_from_origin:
            return ()
        names = set(iter_field_names(self.rules.fields["tenant"]))
        return [
            (name, value) for name, value in headers if name in names and name.lower() not in self.rules.keep_headers
        ]

    def check_field_spelling(self, record: dict[str, Any], input_fields: Iterable[str] = INPUT_FIELDS) -> None:
        """Raise if the expression of one of `input_fields` reads a field that `record` has only in another spelling."""
        missing_names = [
            name
            for input_field in input_fields
            for name in self._record_fields.get(input_field, ())
            if name not in record
        ]
        if not missing_names:
            return
        names_by_normal_form = _index_field_names(tuple(record))
        for name in missing_names:
            actual_name = names_by_normal_form.get(_normalize_mapped_name(name))
            if actual_name and actual_name not in self._known_fields:
                message = f"the mapping {self.name} reads `{name}`, but the records have `{actual_name}`"
                raise InvalidRecordError("wrong_type", message)

    def list_source_fields(self, input_field: str) -> list[str]:
        """Return the top-level fields of a record that `input_field` is read from."""
        return self._record_fields.get(input_field, [input_field])

    def get_record_columns(self, record: dict[str, Any]) -> dict[str, Any]:
        """Return the fields of `record` without the lists that `each` iterates."""
        return {name: value for name, value in record.items() if name not in self._list_fields}

    def _check_null_fields(self, record: dict[str, Any], fields: dict[str, Any]) -> None:
        if None in fields.values():
            self.check_field_spelling(record, [name for name, value in fields.items() if value is None])

    def _map_scope(self, record: dict[str, Any], scope: Scope, event_id: str, key: bytes | None) -> list[ParsedRecord]:
        """Map one item, or one record without `each`, to at most one utterance."""
        is_selected = self._is_selected is None or self._is_selected(scope)
        is_end = self._is_end_per_item and self._is_end(scope)
        fields = self._extract_fields(scope) if is_selected else {}
        text = fields.get("text")
        if type(text) is list:
            text = join_text_parts(text)
            fields["text"] = text
        if text is None:
            return [self._build_end_record(record, scope, event_id, key)] if is_end else []
        if self.rules.roles and fields.get("speaker") is not None:
            speaker = fields["speaker"]
            fields["speaker"] = self.rules.roles.get(normalize_speaker(str(speaker)), speaker)
        fields["end"] = is_end
        utterance = parse_utterance(fields, event_id, key)
        if self.has_tenants:
            utterance.tenant = parse_tenant(fields)
        if self._passthrough_getters:
            passthrough_fields = {name: getter(scope) for name, getter in self._passthrough_getters.items()}
            utterance.passthrough_fields = validate_passthrough_fields(passthrough_fields)
        return [ParsedRecord(utterance, fields, record, self._get_item(scope) if self._item_variable else None)]

    def _map_items(
        self, record: dict[str, Any], record_scope: Scope, event_id: str, key: bytes | None
    ) -> list[ParsedRecord]:
        """Map every item of the `each` loops, then append an end record if the record ends its conversation."""
        parsed_records = []
        last_scope = record_scope
        for item_index, scope in enumerate(self._expand_loops(record_scope, list(self._loop_getters))):
            try:
                item_records = self._map_scope(record, scope, f"{event_id}:{item_index}", key)
            except InvalidRecordError as error:
                raise InvalidRecordError(error.reason, f"item {item_index}: {error}") from None
            for parsed in item_records:
                # With one shared ID, every item after the first would be dropped as a duplicate.
                if self._items_share_id and parsed.utterance.utterance_id:
                    parsed.utterance.utterance_id += f":{item_index}"
                parsed_records.append(parsed)
                last_scope = scope
        if self.rules.history:
            _attach_history(parsed_records)
        if self._is_record_end(record, last_scope):
            end_record = self._build_end_record(record, last_scope, f"{event_id}:end", key)
            # A conversation that is named after this record, and has no utterance in it, does not exist.
            if parsed_records or end_record.utterance.conversation_id != event_id:
                parsed_records.append(end_record)
        return parsed_records

    def _expand_loops(self, scope: Scope, variables: list[str]) -> Iterator[Scope]:
        """Yield one scope per innermost item, with all the loop `variables` bound."""
        variable, *inner_variables = variables
        for item in _to_item_list(self._loop_getters[variable](scope)):
            item_scope = {**scope, variable: item}
            if inner_variables:
                yield from self._expand_loops(item_scope, inner_variables)
            else:
                yield item_scope

    def _extract_fields(self, scope: Scope) -> dict[str, Any]:
        """Evaluate the mapped fields, and read each unmapped field under its own name."""
        item = self._get_item(scope)
        fields = {}
        for name in self._unmapped_fields:
            if name in item:
                fields[name] = item[name]
            elif name in scope and name in _INHERITED_FIELDS:
                fields[name] = scope[name]
        for name, getter in self._field_getters.items():
            fields[name] = getter(scope)
        return fields

    def _build_end_record(self, record: dict[str, Any], scope: Scope, event_id: str, key: bytes | None) -> ParsedRecord:
        """Build a record without text that ends the conversation."""
        getter = self._field_getters.get("conversation_id")
        conversation_id = getter(scope) if getter else (scope | self._get_item(scope)).get("conversation_id")
        fields = {"conversation_id": conversation_id, "end": True}
        return ParsedRecord(parse_utterance(fields, event_id, key), fields, record)

    def _attach_headers(self, parsed_records: list[ParsedRecord], headers: Headers) -> None:
        passthrough_headers = self.select_passthrough_headers(headers)
        if not passthrough_headers:
            return
        byte_count = sum(len(name) + len(value or b"") + _HEADER_OVERHEAD_BYTES for name, value in passthrough_headers)
        if byte_count > MAX_PASSTHROUGH_BYTES:
            message = f"the kept headers are over the limit of {MAX_PASSTHROUGH_BYTES} bytes"
            raise InvalidRecordError("too_large", message)
        for parsed in parsed_records:
            parsed.utterance.headers = passthrough_headers

    def _get_item(self, scope: Scope) -> dict[str, Any]:
        """Return the innermost item, or the record itself without `each`."""
        item = scope.get(self._item_variable) if self._item_variable else scope
        return item if isinstance(item, dict) else {}

    def _has_end_field(self, scope: Scope) -> bool:
        return self._get_item(scope).get("end") is True

    def _is_record_end(self, record: Scope, last_scope: Scope) -> bool:
        """Return whether `record` as a whole, rather than one of its items, ends the conversation."""
        if self.rules.end is None:
            return record.get("end") is True
        return not self._is_end_per_item and self._is_end(last_scope)

    def _depends_on_item(self, node: Node | None) -> bool:
        """Return whether `node` reads the innermost item. An unmapped field (None) is read from the item."""
        return node is None or self._item_variable in set(iter_root_fields(node))


def _list_root_fields(nodes: Iterable[Node | None]) -> list[str]:
    """Return the distinct top-level fields that `nodes` read, in order."""
    return list(dict.fromkeys(name for node in nodes if node for name in iter_root_fields(node)))


def _to_item_list(value: Any) -> list[Any]:
    if type(value) is list:
        return value
    if type(value) is str:
        raise InvalidRecordError("wrong_type", "`each` must be a list, not a string; parse it with from_json()")
    return [] if value is None else [value]


def _attach_history(parsed_records: list[ParsedRecord]) -> None:
    """Give each utterance its index and the hash of every prefix of the record, which identify resent messages."""
    prefix_hashes: list[int] = []
    prefix_hash = 0
    for message_index, parsed in enumerate(parsed_records):
        utterance = parsed.utterance
        utterance.history = HistoryPosition(prefix_hashes, message_index)
        prefix_hash = xxh3_64_intdigest(orjson.dumps([utterance.speaker, utterance.text]), prefix_hash)
        prefix_hashes.append(prefix_hash)


@lru_cache(16)
def _index_field_names(names: tuple[Any, ...]) -> dict[str, str]:
    """Return a record's field `names` by normalized name. MongoDB's `_id` is not a misspelling of `id`."""
    return {normalize_column_name(name): name for name in names if isinstance(name, str) and not name.startswith("_")}


_normalize_mapped_name = lru_cache(256)(normalize_column_name)


def _build_origin(event_id: str, key: bytes | None, headers: Headers, file: FileOrigin) -> dict[str, Any]:
    """Build the value of `_origin`. Users' mappings refer to these keys."""
    return {
        "key": _decode_text(key),
        "headers": {name: _decode_text(value) for name, value in headers},
        "file": file.stem,
        "directory": file.directory,
        "place": event_id,
    }


def _decode_text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="replace")
