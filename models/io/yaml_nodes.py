"""Loading of user-written YAML as node trees, which keep line numbers for error messages."""

from pathlib import Path
from typing import NamedTuple

import yaml

from models.errors import TurnstreamError

MAX_YAML_BYTES = 1 << 20
MAX_YAML_DEPTH = 32


class YamlEntry(NamedTuple):
    """The key node and the value node of one entry in a YAML mapping."""

    key: yaml.Node
    value: yaml.Node


class _DepthLimitedLoader(yaml.BaseLoader):
    """Raises `RecursionError` beyond `MAX_YAML_DEPTH`. The scanner's time is quadratic in the depth."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > MAX_YAML_DEPTH:
            raise RecursionError
        super().fetch_more_tokens()


def read_yaml(path: str) -> yaml.Node | None:
    """Return the root node, or None for an empty file. Scalars stay strings, so `no` and `007` are not coerced."""
    try:
        if Path(path).stat().st_size > MAX_YAML_BYTES:
            raise TurnstreamError(f"{path} is over the limit of {MAX_YAML_BYTES} bytes")
        node: yaml.Node | None = yaml.compose(Path(path).read_bytes(), _DepthLimitedLoader)
    except OSError as error:
        raise TurnstreamError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise TurnstreamError(
            f"{path}, line {mark.line + 1 if mark else 1}: not valid YAML ({cause}). "
            "Close every bracket and quote, and indent with spaces."
        ) from None
    except yaml.reader.ReaderError as error:
        raise TurnstreamError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from None
    except RecursionError:
        raise TurnstreamError(f"{path} is nested too deeply: over the limit of {MAX_YAML_DEPTH} levels") from None
    return node


def build_node_error(path: str, node: yaml.Node, message: str) -> TurnstreamError:
    """Build an error that prefixes `message` with `path` and the line number of `node`."""
    return TurnstreamError(f"{path}, line {node.start_mark.line + 1}: {message}")


def parse_entries(path: str, node: yaml.Node | None, example: str) -> dict[str, YamlEntry]:
    """Return the entries of a mapping node by key. `example` is a valid line to show in error messages.

    Duplicate keys are rejected, because a YAML loader would silently keep only the last.
    """
    if node is None:
        raise TurnstreamError(f"{path} is empty; write lines such as `{example}`")
    if not isinstance(node, yaml.MappingNode):
        raise build_node_error(path, node, f"expected lines such as `{example}`")
    entries: dict[str, YamlEntry] = {}
    for key, value in node.value:
        name = key.value.strip() if isinstance(key, yaml.ScalarNode) else ""
        if not name:
            raise build_node_error(path, key, f"expected a name before the colon, as in `{example}`")
        if name in entries:
            raise build_node_error(path, key, f"`{name}` appears twice; merge the two entries")
        entries[name] = YamlEntry(key, value)
    return entries
