"""Display names and groups for act tags."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import yaml

from models.io.yaml_nodes import build_node_error, parse_entries, read_yaml
from models.records.events import ActGroup

SHIPPED_DIRECTORY = Path(__file__).parent / "tags"
_EXAMPLE = "qy: {name: Yes-no question, group: question}"


@dataclass
class TagSet:
    """The display name and the group of each tag."""

    names: dict[str, str] = field(default_factory=dict)
    groups: dict[str, ActGroup] = field(default_factory=dict)


def read_tag_set(path: str) -> TagSet:
    """Read a `--tags` YAML file. A tag without a name is its own name."""
    tag_set = TagSet()
    valid_groups = get_args(ActGroup)
    for tag, tag_entry in parse_entries(path, read_yaml(path), _EXAMPLE).items():
        tag_set.names[tag] = tag
        for attribute, (key_node, value_node) in parse_entries(path, tag_entry.value, _EXAMPLE).items():
            if attribute.lower() not in ("name", "group") or not isinstance(value_node, yaml.ScalarNode):
                raise build_node_error(path, key_node, f"a tag takes a name and a group, as in `{_EXAMPLE}`")
            if attribute.lower() == "name":
                tag_set.names[tag] = value_node.value
            elif value_node.value.lower() in valid_groups:
                tag_set.groups[tag] = value_node.value.lower()
            else:
                raise build_node_error(path, value_node, f"the group must be one of {', '.join(valid_groups)}")
    return tag_set


def find_shipped_tag_set(labels: Collection[str]) -> TagSet:
    """Return the first shipped tag set that contains all of `labels`, or an empty one."""
    tag_sets = (read_tag_set(str(path)) for path in sorted(SHIPPED_DIRECTORY.glob("*.yaml")))
    return next((tag_set for tag_set in tag_sets if tag_set.names.keys() >= set(labels)), TagSet())
