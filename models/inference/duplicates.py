"""The engine's rule for duplicate utterance IDs, for callers that do not run the engine."""

from collections import defaultdict

from models.inference.state import ConversationState
from models.records.utterance import Utterance


class DuplicateFilter:
    """Remembers each conversation's recent utterance IDs, so that training drops exactly what serving drops."""

    def __init__(self) -> None:
        self._states: defaultdict[str, ConversationState] = defaultdict(ConversationState)

    def admit_utterance(self, utterance: Utterance) -> bool:
        """Record the ID of `utterance`. Return False if it is a duplicate."""
        if utterance.utterance_id is None:
            return True
        state = self._states[utterance.conversation_id]
        if state.is_duplicate(utterance.utterance_id):
            return False
        state.record_id(utterance.utterance_id)
        return True
