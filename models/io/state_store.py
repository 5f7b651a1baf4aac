"""Conversation states for files and `Labeler`: in memory, with older entries spilled to a temporary database."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from models.io.temporary_database import convert_database_errors, create_temporary_database

MAX_IN_MEMORY_STATES = 30_000


class LocalStateStore:
    """Serialized states by conversation ID. Not thread-safe."""

    def __init__(self) -> None:
        """Create an empty store. The database is created at the first spill."""
        self._memory: dict[str, bytes] = {}  # takes precedence over the database
        self._database: sqlite3.Connection | None = None

    @property
    def in_memory_count(self) -> int:
        """The number of states held in memory."""
        return len(self._memory)

    def load_states(self, conversation_ids: Iterable[str]) -> Mapping[str, bytes]:
        """Return a mapping that includes every stored ID of `conversation_ids`, valid until `save_states`."""
        if self._database:
            for conversation_id in set(conversation_ids).difference(self._memory):
                rows = self._database.execute("SELECT id, state FROM states WHERE id = ?", [conversation_id])
                self._memory.update(rows)
        return self._memory

    def save_states(self, states: Mapping[str, bytes]) -> None:
        """Insert or replace `states`. The least recently saved ones are spilled first."""
        for conversation_id in states:
            self._memory.pop(conversation_id, None)  # `update` would keep its old position
        self._memory.update(states)
        if len(self._memory) > MAX_IN_MEMORY_STATES:
            self._spill_oldest_states()

    def delete_state(self, conversation_id: str) -> None:
        """Delete the state of `conversation_id`, if there is one."""
        self._memory.pop(conversation_id, None)
        if self._database:
            with self._database:
                self._database.execute("DELETE FROM states WHERE id = ?", [conversation_id])

    def iter_states(self) -> Iterator[tuple[str, bytes]]:
        """Yield every conversation ID and its state. The store must not change meanwhile."""
        if self._database:
            rows = self._database.execute("SELECT id, state FROM states")
            yield from (row for row in rows if row[0] not in self._memory)
        yield from self._memory.items()

    def _spill_oldest_states(self) -> None:
        entries = iter(self._memory.items())
        with convert_database_errors():
            if self._database is None:
                self._database = create_temporary_database("CREATE TABLE states (id TEXT PRIMARY KEY, state BLOB)")
            with self._database:
                oldest_entries = islice(entries, MAX_IN_MEMORY_STATES // 2)
                self._database.executemany("REPLACE INTO states VALUES (?, ?)", oldest_entries)
        self._memory = dict(entries)
