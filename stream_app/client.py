"""`ConversationClient`, which reads a conversation's current state from Redis without a worker."""

from types import TracebackType
from typing import Self

import msgspec

from models.errors import ServiceUnavailableError, TurnstreamError
from models.inference.state import ConversationState, deserialize_state
from stream_app.settings import Settings, load_settings
from stream_app.state.connection import REDIS_ERRORS, create_blocking_client
from stream_app.state.keys import build_partition_keys, build_placement_field, build_placement_key


class ConversationSnapshot(msgspec.Struct, frozen=True, kw_only=True):
    """A conversation after its last labelled turn. Once it has closed, only its ID and `turn_count` are retained.

    Attributes:
        conversation_id: The ID.
        is_open: Whether it has not closed.
        turn_count: The number of turns, including those before a reopening.
        topic: The topic of the current segment.
        segment: The index of the current segment.
        contact_reason: The `topic` that its summary would have if it closed now.
        topics: The topics since it opened, in order of first occurrence.
        act_counts: The acts since it opened.
        model_version: The version that labels it.
    """

    conversation_id: str
    is_open: bool
    turn_count: int
    topic: str | None = None
    segment: int | None = None
    contact_reason: str | None = None
    topics: list[str] = []
    act_counts: dict[str, int] = {}
    model_version: str | None = None


class ConversationClient:
    """A blocking, read-only client. Threads may share it. Use it as a context manager, or call `close`."""

    def __init__(self, settings: Settings | None = None) -> None:
        """Use the workers' `settings`, by default the `TURNSTREAM_*` variables."""
        self._settings = settings or load_settings()
        self._redis = create_blocking_client(self._settings)
        self._placement_key = build_placement_key(self._settings.group, self._settings.keyed_topic)

    def get_conversation(self, conversation_id: str | int) -> ConversationSnapshot | None:
        """Return the conversation, or None if it is unknown, expired or forgotten.

        Raises:
            ServiceUnavailableError: Redis did not answer the request.
        """
        conversation_id = str(conversation_id)
        try:
            # A topic with one partition has no placement entries.
            partition = int(self._redis.hget(self._placement_key, build_placement_field(conversation_id)) or 0)
            keys = build_partition_keys(self._settings.group, self._settings.keyed_topic, partition)
            data = self._redis.hget(keys.states, conversation_id)
        except (OSError, *REDIS_ERRORS) as error:
            raise ServiceUnavailableError(f"cannot read from Redis ({error}); check TURNSTREAM_REDIS_URL") from None
        if data is None:
            return None
        state = deserialize_state(data)
        if state is None:
            raise TurnstreamError("the conversation's stored state is corrupt; its next utterance restarts it")
        return _build_snapshot(conversation_id, state)

    def close(self) -> None:
        """Close the connections."""
        self._redis.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()


def _build_snapshot(conversation_id: str, state: ConversationState) -> ConversationSnapshot:
    totals = state.get_totals()
    segment = state.open_segment
    return ConversationSnapshot(
        conversation_id=conversation_id,
        is_open=bool(state.version),
        turn_count=state.turn_count,
        topic=segment.topic if segment else None,
        segment=state.segment_count - 1 if segment else None,
        contact_reason=totals.compute_contact_reason().topic if totals else None,
        topics=totals.list_topics() if totals else [],
        act_counts=totals.act_counts if totals else {},
        model_version=state.version or None,
    )
