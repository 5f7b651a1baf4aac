"""The columns of labelled output, and the renaming of input columns that collide with them."""

from collections.abc import Container
from types import NoneType
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

from models.records.events import Label

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper

ECHOED_COLUMNS = ("conversation_id", "utterance_id", "speaker", "timestamp")  # copied from the input record


def _get_column_type(annotation: object) -> type | None:
    members = get_args(annotation) or [annotation]
    # A member that is not a class is a string literal.
    types = {member if isinstance(member, type) else str for member in members} - {NoneType}
    return types.pop() if len(types) == 1 else None


# The type is None if it depends on the input.
LABEL_COLUMN_TYPES = {
    name: _get_column_type(annotation)
    for name, annotation in get_type_hints(Label).items()
    if name in Label.__required_keys__
}


def find_computed_columns(mapper: RecordMapper | None) -> set[str]:
    """Return the label columns that are not copies of the input column with the same name."""
    columns = {name for name in (*LABEL_COLUMN_TYPES, "attention") if name not in ECHOED_COLUMNS}
    if mapper:
        from models.mapping.expressions import build_field_node  # jmespath is slow to import

        columns.update(name for name in ECHOED_COLUMNS if name in mapper.rules.fields)
        columns.update(name for name, node in mapper.rules.keep.items() if node != build_field_node(name))
        if mapper.rules.roles:
            columns.add("speaker")
    return columns


def rename_input_columns(columns: dict[str, Any], computed_columns: set[str]) -> dict[str, Any]:
    """Return a copy of a record's `columns` in which no name is one of `computed_columns`."""
    if computed_columns.isdisjoint(columns):
        return columns.copy()
    used_names = columns.keys() | computed_columns
    return {
        find_free_name(name, used_names) if name in computed_columns else name: value for name, value in columns.items()
    }


def find_free_name(name: str, used_names: Container[str]) -> str:
    """Prefix `name` with `input_` until it is not one of `used_names`."""
    while name in used_names:
        name = f"input_{name}"
    return name
