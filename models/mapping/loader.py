"""Loading of a YAML mapping file into `MappingRules`."""

import difflib
from pathlib import Path

import yaml

from models.errors import TurnstreamError
from models.io.yaml_nodes import build_node_error, parse_entries, read_yaml
from models.mapping.expressions import Node, iter_root_fields, parse_expression
from models.mapping.mapper import MappingRules, RecordMapper
from models.records.coercion import parse_boolean
from models.records.events import Label, Segment
from models.records.utterance import INPUT_FIELDS, normalize_speaker

SHIPPED_DIRECTORY = Path(__file__).parent / "shipped"
MAPPING_KEYS = [*INPUT_FIELDS, "tenant", "each", "where", "roles", "keep", "keep_headers", "history"]


def list_shipped_mappings() -> list[str]:
    """Return the names of the mappings that ship with the package."""
    return sorted(path.stem for path in SHIPPED_DIRECTORY.glob("*.yaml"))


def load_mapper(name: str) -> RecordMapper:
    """Load the mapping file at the path `name`, or else the shipped mapping of that name."""
    shipped_names = list_shipped_mappings()
    if name in shipped_names and not Path(name).is_file():
        path = str(SHIPPED_DIRECTORY / f"{name}.yaml")
    elif Path(name).exists():
        path = name
    else:
        raise TurnstreamError(f"no mapping `{name}`: give a YAML file, or one of {', '.join(shipped_names)}")
    return RecordMapper(name, _MappingParser(path).parse_rules())


class _MappingParser:
    """Parses one mapping file. Errors name the path and the line."""

    def __init__(self, path: str) -> None:
        self._path = path

    def parse_rules(self) -> MappingRules:
        rules = MappingRules()
        seen_keys = set()
        for raw_key, entry in parse_entries(self._path, read_yaml(self._path), "text: message.body").items():
            key = raw_key.lower().replace("-", "_").replace(" ", "_")
            if key not in MAPPING_KEYS:
                suggestions = ", ".join(difflib.get_close_matches(key, MAPPING_KEYS, n=1) or MAPPING_KEYS)
                message = f"unknown mapping key `{raw_key}`; did you mean {suggestions}?"
                raise build_node_error(self._path, entry.key, message)
            if key in seen_keys:
                raise build_node_error(self._path, entry.key, f"`{key}` appears twice")
            seen_keys.add(key)
            self._set_rule(rules, key, entry.value)
        if rules.history and not rules.each:
            raise TurnstreamError(f"{self._path}: `history` needs `each`, the list of messages")
        self._check_text_reads_item(rules)
        return rules

    def _check_text_reads_item(self, rules: MappingRules) -> None:
        """Reject a mapping that would repeat the record's own text in one conversation, once for each element."""
        if not rules.each or "text" not in rules.fields:
            return
        nodes = [rules.fields[name] for name in ("text", "conversation_id") if name in rules.fields]
        if rules.each.keys().isdisjoint(name for node in nodes for name in iter_root_fields(node)):
            example = f"{next(reversed(rules.each))}.{next(iter_root_fields(rules.fields['text']), 'text')}"
            raise TurnstreamError(f"{self._path}: `text` does not read the element of `each`; write `text: {example}`")

    def _set_rule(self, rules: MappingRules, key: str, node: yaml.Node) -> None:
        match key:
            case "where":
                rules.where = self._parse_expression(node)
            case "end":
                rules.end = self._parse_expression(node)
            case "each":
                rules.each = self._parse_loops(node)
            case "roles":
                rules.roles = self._parse_roles(node)
            case "keep":
                rules.keep = self._parse_passthrough_fields(node)
            case "keep_headers":
                rules.keep_headers = [header.lower() for header in self._parse_list(node)]
            case "history":
                rules.history = self._parse_history(node)
            case _:
                rules.fields[key] = self._parse_expression(node)

    def _parse_loops(self, node: yaml.Node) -> dict[str, Node]:
        if isinstance(node, yaml.MappingNode):
            return self._parse_named_expressions(node)
        return {"item": self._parse_expression(node)}

    def _parse_roles(self, node: yaml.Node) -> dict[str, str]:
        entries = parse_entries(self._path, node, "user: customer")
        return {normalize_speaker(speaker): self._parse_scalar(entry.value) for speaker, entry in entries.items()}

    def _parse_history(self, node: yaml.Node) -> bool:
        text = self._parse_scalar(node)
        history = parse_boolean(text)
        if history is None:
            raise build_node_error(self._path, node, f"`history` must be true or false, not {text!r}")
        return history

    def _parse_passthrough_fields(self, node: yaml.Node) -> dict[str, Node]:
        if isinstance(node, yaml.MappingNode):
            fields = self._parse_named_expressions(node)
        else:
            names = self._parse_list(node)
            fields = {name: self._parse_expression(yaml.ScalarNode("", name, node.start_mark)) for name in names}
        reserved_names = fields.keys() & {*Label.__annotations__, *Segment.__annotations__}
        if reserved_names:
            name = min(reserved_names)
            message = f"`{name}` is an event field; keep it under another name, as in `my_{name}: {name}`"
            raise build_node_error(self._path, node, message)
        return fields

    def _parse_named_expressions(self, node: yaml.Node) -> dict[str, Node]:
        entries = parse_entries(self._path, node, "name: a.b")
        return {name: self._parse_expression(entry.value) for name, entry in entries.items()}

    def _parse_expression(self, node: yaml.Node) -> Node:
        mark = node.start_mark
        # YAML parses a leading `!` as a tag and removes it, which would invert the condition.
        if mark.buffer and mark.buffer.startswith("!", mark.pointer):
            raise build_node_error(self._path, node, 'put "double quotes" around an expression that starts with !')
        try:
            return parse_expression(self._parse_scalar(node))
        except ValueError as error:
            raise build_node_error(self._path, node, f"not a JMESPath expression: {error}") from None

    def _parse_list(self, node: yaml.Node) -> list[str]:
        """Parse a YAML sequence or a comma-separated scalar."""
        if isinstance(node, yaml.SequenceNode):
            return list(map(self._parse_scalar, node.value))
        return [item.strip() for item in self._parse_scalar(node).split(",") if item.strip()]

    def _parse_scalar(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            message = "expected one value; put quotes around a value that starts with [ or {"
            raise build_node_error(self._path, node, message)
        return str(node.value).strip()
