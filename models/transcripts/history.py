"""Removal of the messages that each record resends, for mappings with `history`.

The reader does this instead of the engine so that training and `send` also receive each message once.
"""

import struct

from models.errors import InvalidRecordError
from models.io.state_store import LocalStateStore
from models.records.utterance import ParsedRecord

_HISTORY = struct.Struct("<QQ")  # the message count and the last prefix hash of a conversation's previous record


class HistoryFilter:
    """Remembers the previous record of every conversation, in bounded memory."""

    def __init__(self) -> None:
        self._histories = LocalStateStore()
        self._requests = LocalStateStore()  # the hashes of unanswered records that their `id` field names

    def drop_resent_messages(self, parsed_records: list[ParsedRecord]) -> list[ParsedRecord]:
        """Return the messages of one record that were not in its conversation's previous record.

        Raises:
            InvalidRecordError: The record continues an earlier record that has another `id`.
        """
        new_records = []
        for parsed in parsed_records:
            utterance = parsed.utterance
            conversation_id = utterance.conversation_id
            position = utterance.history
            utterance.history = None
            # If the conversation ID is the record's location, the conversation has no other record.
            if position is None or utterance.event_id.startswith(f"{conversation_id}:"):
                new_records.append(parsed)
                continue
            stored = self._histories.load_states([conversation_id]).get(conversation_id)
            if not (stored and position.is_in_history(*_HISTORY.unpack(stored))):
                new_records.append(parsed)
            if position.is_last_message:
                hashes = position.prefix_hashes
                if not stored and str(parsed.source.get("id")) == conversation_id:
                    self._check_request(hashes, is_unanswered=utterance.speaker == parsed_records[0].utterance.speaker)
                self._histories.save_states({conversation_id: _HISTORY.pack(len(hashes), hashes[-1])})
        return new_records

    def _check_request(self, prefix_hashes: list[int], *, is_unanswered: bool) -> None:
        *proper_prefixes, whole_record = map(str, prefix_hashes)
        requests = self._requests.load_states(proper_prefixes)
        if any(prefix in requests for prefix in proper_prefixes):
            raise InvalidRecordError(
                "no_conversation",
                "the record repeats the messages of a record with another `id`, so `id` names a request and not "
                "a conversation; add a `conversation_id` field",
            )
        if is_unanswered:
            self._requests.save_states({whole_record: b""})
