"""The custom JMESPath functions that a mapping can call."""

import html
from typing import Any

import orjson
import regex
from jmespath import functions

from models.errors import InvalidRecordError
from models.mapping import words

_INLINE_TAGS = frozenset(
    [
        "a",
        "abbr",
        "b",
        "bdi",
        "bdo",
        "big",
        "cite",
        "code",
        "del",
        "em",
        "font",
        "i",
        "ins",
        "kbd",
        "mark",
        "q",
        "s",
        "small",
        "span",
        "strong",
        "sub",
        "sup",
        "u",
    ]
)
_HIDDEN_TAGS = frozenset(("script", "style", "title", "template"))
_SLACK_LINK = regex.compile(r"<(?P<sigil>[@#]?)(?P<target>[^<>|]*+)(?:\|(?P<label>[^<>]*+))?>")


class _VisibleTextCollector:
    """An lxml parser target that collects rendered text. lxml defines the method names."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._hidden_depth = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _HIDDEN_TAGS:
            self._hidden_depth += 1
        if tag not in _INLINE_TAGS:
            self._parts.append(" ")

    def end(self, tag: str) -> None:
        if tag in _HIDDEN_TAGS:
            self._hidden_depth -= 1
        if tag not in _INLINE_TAGS:
            self._parts.append(" ")

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._parts.append(text)

    def close(self) -> str:
        return " ".join("".join(self._parts).split())


class MappingFunctions(functions.Functions):
    """JMESPath's built-in functions and the custom ones, which jmespath registers by the `_func_` prefix."""

    @functions.signature({"types": []})
    def _func_from_json(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        try:
            return orjson.loads(value) if value.strip() else None
        except orjson.JSONDecodeError as error:
            message = f"from_json() was given a string that is not JSON: {error.msg}"
            raise InvalidRecordError("not_json", message) from None

    @functions.signature({"types": ["string", "null"]})
    def _func_from_html(self, value: str | None) -> str | None:
        from lxml import etree  # slow to import

        if not value:
            return value
        collector: Any = _VisibleTextCollector()
        return str(etree.fromstring(value.encode(), etree.HTMLParser(target=collector, encoding="utf-8"))) or None

    @functions.signature({"types": ["string", "null"]})
    def _func_from_slack(self, value: str | None) -> str | None:
        return value and html.unescape(_SLACK_LINK.sub(_format_slack_link, value))

    @functions.signature({"types": ["string", "null"]})
    def _func_trim(self, value: str | None) -> str | None:
        return value and value.strip()

    @functions.signature({"types": []})
    def _func_group_transcribe_words(self, results: Any) -> list[words.Turn] | None:
        return words.group_transcribe_words(results) if isinstance(results, dict) else None

    @functions.signature({"types": ["array", "null"]})
    def _func_group_deepgram_words(self, channels: list[Any] | None) -> list[words.Turn] | None:
        return channels and words.group_deepgram_words(channels)

    @functions.signature({"types": ["array", "null"]})
    def _func_group_assemblyai_words(self, items: list[Any] | None) -> list[words.Turn] | None:
        return items and words.group_assemblyai_words(items)


def _format_slack_link(link: regex.Match[str]) -> str:
    """Return what Slack displays for `<@U1|ida>`, `<!here>` or `<https://example.com|label>`."""
    if link["target"].startswith("!"):
        return link["label"] or f"@{link['target'][1:]}"
    return link["sigil"] + (link["label"] or link["target"])
