"""Reading and validation of the topic list, topics.yaml."""

from dataclasses import dataclass, field
from difflib import get_close_matches

import regex
import yaml

from models.errors import TurnstreamError
from models.features.words import split_tokens, split_words
from models.io.yaml_nodes import YamlEntry, build_node_error, parse_entries, read_yaml
from training.data.corpus import NO_TOPIC_NAME

MAX_TOPICS = 200
MAX_KEYWORD_TOKENS = 16
_LONG_FORM_KEYS = ("keywords", "description", "examples")
_EXAMPLE_ENTRY = "billing: [invoice, refund, credit card]"
_KEYWORD_SEPARATOR = regex.compile(r"[;，、；،]|,(?!\d)")
_NAME_SEPARATOR = regex.compile(r"[_./]|(?<=\p{Ll})(?=\p{Lu})")


@dataclass(frozen=True)
class Topic:
    """One entry of the topic list. `location` prefixes error messages about it."""

    name: str
    keywords: list[str]  # can be empty in the long form
    location: str = "the topic list"
    description: str = ""
    examples: list[str] = field(default_factory=list)

    @property
    def texts(self) -> list[str]:
        """The name as words, then the keywords, the description and the examples."""
        name = _NAME_SEPARATOR.sub(" ", self.name)
        return [text for text in (name, *self.keywords, self.description, *self.examples) if text]


def read_topics(path: str) -> list[Topic]:
    """Read and validate the topic list at `path`."""
    entries = parse_entries(path, read_yaml(path), _EXAMPLE_ENTRY)
    topics = [_parse_topic(path, name, entry) for name, entry in entries.items()]
    if not 0 < len(topics) <= MAX_TOPICS:
        raise TurnstreamError(f"{path} lists {len(topics)} topics; expected 1 to {MAX_TOPICS}")
    return topics


def _parse_topic(path: str, name: str, entry: YamlEntry) -> Topic:
    if name.casefold() == NO_TOPIC_NAME:
        raise build_node_error(path, entry.key, f"`{name}` is the reserved label for no topic; choose another name")
    location = f"{path}, line {entry.key.start_mark.line + 1}"
    if not isinstance(entry.value, yaml.MappingNode):
        keywords = _parse_keywords(path, name, entry)
        if not keywords:
            raise build_node_error(path, entry.key, f"`{name}` has no keywords; add some, as in `{_EXAMPLE_ENTRY}`")
        return Topic(name, keywords, location)
    fields = parse_entries(path, entry.value, "keywords: [invoice, refund]")
    for key, field_entry in fields.items():
        if key not in _LONG_FORM_KEYS:
            expected = " or ".join(get_close_matches(key.casefold(), _LONG_FORM_KEYS, 1) or _LONG_FORM_KEYS)
            raise build_node_error(path, field_entry.key, f"`{name}` has the unknown key `{key}`; expected {expected}")
    return Topic(
        name,
        _parse_keywords(path, name, fields["keywords"]) if "keywords" in fields else [],
        location,
        _parse_description(path, name, fields["description"]) if "description" in fields else "",
        _parse_strings(path, name, "examples", fields["examples"]) if "examples" in fields else [],
    )


def _parse_strings(path: str, name: str, key: str, entry: YamlEntry) -> list[str]:
    nodes = entry.value.value if isinstance(entry.value, yaml.SequenceNode) else [entry.value]
    for node in nodes:
        if not isinstance(node, yaml.ScalarNode):
            message = f"`{name}` must have a flat list of {key}; quote any that contains a colon or a bracket"
            raise build_node_error(path, node, message)
    return [node.value.strip() for node in nodes if node.value.strip()]


def _parse_description(path: str, name: str, entry: YamlEntry) -> str:
    if not isinstance(entry.value, yaml.ScalarNode):
        raise build_node_error(
            path, entry.key, f"the description of `{name}` must be one string, not a list or mapping"
        )
    return str(entry.value.value).strip()


def _parse_keywords(path: str, name: str, entry: YamlEntry) -> list[str]:
    strings = _parse_strings(path, name, "keywords", entry)
    parts = [part.strip() for string in strings for part in _KEYWORD_SEPARATOR.split(string)]
    keywords = list({tuple(split_tokens(part)): part for part in parts if split_tokens(part)}.values())
    max_token_count = max((len(split_words(keyword)) for keyword in keywords), default=0)
    if max_token_count > MAX_KEYWORD_TOKENS:
        raise build_node_error(
            path,
            entry.key,
            f"a keyword of `{name}` has {max_token_count} tokens, over the limit of {MAX_KEYWORD_TOKENS}; "
            "separate keywords with commas, and put sentences under `examples`",
        )
    return keywords
