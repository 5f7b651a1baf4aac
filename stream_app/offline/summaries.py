"""Conversation summaries of a complete input: a file, a list of records or a data frame."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

from models.inference.engine import BATCH_SIZE, UtteranceBatch, label_batches
from models.inference.model import ModelSelector
from models.inference.state import deserialize_state
from models.io.state_store import LocalStateStore
from models.records.events import Summary
from models.records.utterance import Utterance

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper


class OpenSummary(NamedTuple):
    """The summary of a conversation that the end of the input closed."""

    last_position: int  # of its last utterance in the input
    summary: Summary


class Summarizer:
    """Summarizes the conversations of one input. Each utterance's `offset` must be its position in that input."""

    def __init__(self, model_selector: ModelSelector) -> None:
        self.state_store = LocalStateStore()
        self._model_selector = model_selector

    def summarize_batch(self, utterances: Sequence[Utterance]) -> list[Summary | None]:
        """Return, for each of `utterances`, the summary of the conversation that it closes, or None."""
        summaries: defaultdict[str, deque[Summary]] = defaultdict(deque)
        for batch in batched(utterances, BATCH_SIZE, strict=False):
            states = self.state_store.load_states(utterance.conversation_id for utterance in batch)
            [result] = label_batches([UtteranceBatch(batch, states)], self._model_selector)
            self.state_store.save_states(result.states)
            for summary in result.summaries:
                summaries[summary["conversation_id"]].append(summary)
        return [
            summaries[utterance.conversation_id].popleft()
            if utterance.end and summaries[utterance.conversation_id]
            else None
            for utterance in utterances
        ]

    def close_conversations(self) -> Iterator[OpenSummary]:
        """Yield the summaries of the conversations that are still open, in no particular order."""
        for conversation_id, data in self.state_store.iter_states():
            if state := deserialize_state(data):
                for summary in state.close_conversation(conversation_id, "end").summaries:
                    yield OpenSummary(state.last_offset, summary)


def summarize_utterances(model_selector: ModelSelector, utterances: Sequence[Utterance]) -> list[Summary]:
    """Return the summaries in closing order. Conversations that are still open follow, by their last utterance."""
    for position, utterance in enumerate(utterances):
        utterance.offset = position
    summarizer = Summarizer(model_selector)
    summaries = list(filter(None, summarizer.summarize_batch(utterances)))
    return summaries + [summary for _, summary in sorted(summarizer.close_conversations())]


def list_summary_columns(mapper: RecordMapper | None) -> list[str]:
    """Return the summary's fields, followed by those that `mapper` keeps."""
    return list(dict.fromkeys([*Summary.__annotations__, *(mapper.rules.keep if mapper else ())]))
