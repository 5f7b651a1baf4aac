"""Header matching for tabular input: CSV, Excel, Parquet and data frames."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from models.errors import TurnstreamError
from models.io.escaping import escape_terminal_text
from models.records.coercion import normalize_column_name
from models.records.utterance import INPUT_FIELDS

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper

_MAX_REPORTED_TITLES = 40
_MAX_REPORTED_TITLE_LENGTH = 30


class ColumnMatcher:
    """Matches column titles to the input fields and the mapping's fields, ignoring case and punctuation.

    Attributes:
        mapper: The mapping that will be applied to the rows, if any.
        text_columns: The columns that contain the text. A header row must have one of them.
    """

    def __init__(self, mapper: RecordMapper | None) -> None:
        self.mapper = mapper
        self.text_columns = mapper.text_columns if mapper else ["text"]
        mapped_columns = mapper.columns if mapper else []
        self._known_names = {normalize_column_name(name): name for name in (*INPUT_FIELDS, *mapped_columns)}

    def resolve_name(self, title: str) -> str:
        """Return the field name for `title`: `Conversation ID` and `conversationId` give `conversation_id`."""
        return self._known_names.get(normalize_column_name(title), title.strip())

    def is_known_column(self, name: str) -> bool:
        """Return whether `name` is an input field or a field that the mapping reads."""
        return name in self._known_names.values()

    def list_source_columns(self, field_name: str) -> list[str]:
        """Return the columns that the input field `field_name` is read from."""
        return self.mapper.list_source_fields(field_name) if self.mapper else [field_name]

    def match_header(self, titles: Iterable[str], location: str) -> list[str] | None:
        """Return the field names for `titles`, or None if there is no text column.

        A duplicate of a known column is an error at `location`. Other duplicates get a numeric suffix.
        """
        names = list(map(self.resolve_name, titles))
        if set(self.text_columns).isdisjoint(names):
            return None
        titled_names = set(names)
        occurrences: Counter[str] = Counter()
        for index, name in enumerate(names):
            occurrences[name] += 1
            if name and occurrences[name] > 1:
                if self.is_known_column(name):
                    raise TurnstreamError(f"{location}: the column `{name}` appears twice")
                while f"{name} {occurrences[name]}" in titled_names:
                    occurrences[name] += 1
                names[index] = f"{name} {occurrences[name]}"
        return names

    def build_missing_header_error(self, location: str, titles: Sequence[str]) -> TurnstreamError:
        """Build the error for a table without a text column, listing the `titles` that it has."""
        expected = "` or `".join(self.text_columns)
        hint = f"which the mapping {self.mapper.name} needs" if self.mapper else "and no mapping names another column"
        stripped_titles = filter(None, map(str.strip, titles[:_MAX_REPORTED_TITLES]))
        actual = ", ".join(title[:_MAX_REPORTED_TITLE_LENGTH] for title in stripped_titles) or "nothing"
        message = f"{location} has no header with `{expected}`, {hint}; found {actual}"
        return TurnstreamError(escape_terminal_text(message))
