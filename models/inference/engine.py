"""The labelling engine: utterances and serialized states in; events and new states out.

`label_batches` runs three phases: plan (everything that needs no network), predict and emit. It performs no I/O and
does not modify its batches, so a failed call can be retried.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from math import inf

import msgspec

from models.features.speakers import track_speaker
from models.inference.model import LoadedModel, ModelSelector
from models.inference.onnx_runner import Predictions
from models.inference.state import (
    ConversationState,
    OpenSegment,
    add_passthrough_fields,
    deserialize_state,
    serialize_state,
)
from models.inference.summary import ConversationTotals
from models.inference.turn_batch import Turn, TurnBatch
from models.records.events import ConversationCloseReason, Label, Segment, Summary
from models.records.utterance import Utterance

BATCH_SIZE = 4096  # utterances per call for callers that split a longer input; results do not depend on it


@dataclass(slots=True)
class UtteranceBatch:
    """Utterances in arrival order from one partition or file, with their conversations' states.

    Attributes:
        utterances: The input.
        states: Serialized states by conversation ID. A conversation without an entry is new.
        idle_timeout_ms: A longer gap between record timestamps closes a conversation.
        expiry_timeout_ms: A longer gap also resets its turn and segment counters.
        min_timestamp_ms: An earlier record timestamp is invalid. The gaps before and after such a record are unknown,
            so they close no conversation.
        max_timestamp_ms: The current time. A later record timestamp is invalid too.
        context_reset_until_ms: A conversation first seen at or before this record timestamp may have begun in lost
            records, so its first label has `context_reset` set.
        truncated_before_offset: Records before this offset were deleted unprocessed, so an open conversation whose
            last offset is lower is closed.
        is_replay: The labels will not be published, so a pending context reset stays pending.
    """

    utterances: Sequence[Utterance]
    states: Mapping[str, bytes]
    _: KW_ONLY
    idle_timeout_ms: float = inf
    expiry_timeout_ms: float = inf
    min_timestamp_ms: int = 1
    max_timestamp_ms: float = inf
    context_reset_until_ms: float = -inf
    truncated_before_offset: int = 0
    is_replay: bool = False


class BatchResult(msgspec.Struct):
    """The output for one `UtteranceBatch`.

    Attributes:
        labels: One entry per utterance; None for a duplicate or an end marker without text.
        segments: The segments that closed.
        summaries: The conversations that closed.
        conversations: The new state of every conversation in the batch, by conversation ID.
        states: The serialized form of `conversations`.
        opened_ids: The conversations that started a new context.
        corrupt_state_count: The number of stored states that could not be decoded. Their conversations restart at
            turn 0 with `context_reset` set.
    """

    labels: list[Label | None]
    segments: list[Segment] = []
    summaries: list[Summary] = []
    conversations: dict[str, ConversationState] = {}
    states: dict[str, bytes] = {}
    opened_ids: set[str] = set()
    corrupt_state_count: int = 0


class _TurnSequence(msgspec.Struct, gc=False):
    """Consecutive turns of one conversation that share a context. Without a model, it only closes the conversation."""

    conversation_id: str
    state: ConversationState
    model: LoadedModel | None
    act_hidden_state: bytes = b""  # the initial state after planning, and the final state after prediction
    topic_hidden_state: bytes = b""
    is_new_context: bool = False
    close_reason: ConversationCloseReason | None = None  # set if the conversation closes after the last turn
    turns: list[Turn] = []
    batch_index: int = 0  # among the sequences of its model's `TurnBatch`


class _ModelPredictions(msgspec.Struct, gc=False):
    acts: Predictions
    topics: Predictions
    first_rows: list[int]  # see `TurnBatch`


def label_batches(
    batches: Sequence[UtteranceBatch], model_selector: ModelSelector, explain: bool = False
) -> list[BatchResult]:
    """Label all `batches` in one pass over each network. `explain` adds the act model's attention to each label."""
    results = [BatchResult([None] * len(batch.utterances)) for batch in batches]
    plans = [
        _Planner(batch, model_selector, result).plan_sequences() for batch, result in zip(batches, results, strict=True)
    ]

    sequences_by_model = defaultdict(list)
    for sequences in plans:
        for sequence in sequences:
            if sequence.model:
                sequences_by_model[sequence.model].append(sequence)
    predictions = {
        model: _predict_sequences(model, sequences, explain) for model, sequences in sequences_by_model.items()
    }

    for batch, sequences, result in zip(batches, plans, results, strict=True):
        for sequence in sequences:
            if sequence.model:
                _emit_events(sequence, sequence.model, predictions[sequence.model], batch, result)
            if sequence.close_reason:
                events = sequence.state.close_conversation(sequence.conversation_id, sequence.close_reason)
                result.segments += events.segments
                result.summaries += events.summaries
        result.states = {
            conversation_id: serialize_state(state) for conversation_id, state in result.conversations.items()
        }
    return results


class _Planner:
    """Splits one batch into sequences, resolving duplicates, closures, model versions and speaker transitions."""

    def __init__(self, batch: UtteranceBatch, model_selector: ModelSelector, result: BatchResult) -> None:
        self._batch = batch
        self._model_selector = model_selector
        self._result = result
        self._sequences: list[_TurnSequence] = []
        self._open_sequences: dict[str, _TurnSequence] = {}
        self._closed_ids: set[str] = set()

    def plan_sequences(self) -> list[_TurnSequence]:
        """Return the sequences in the order in which their events must be emitted."""
        conversations = self._result.conversations
        min_timestamp_ms = self._batch.min_timestamp_ms
        max_timestamp_ms = self._batch.max_timestamp_ms
        for index, utterance in enumerate(self._batch.utterances):
            conversation_id = utterance.conversation_id
            state = conversations.get(conversation_id)
            if state is None:
                state = conversations[conversation_id] = self._load_state(utterance)
            state.last_offset = utterance.offset
            if not _admit_utterance(state, utterance):
                continue
            timestamp_ms = utterance.record_timestamp_ms
            gap_ms = timestamp_ms - state.last_record_timestamp_ms
            if not min_timestamp_ms <= timestamp_ms <= max_timestamp_ms:
                state.last_record_timestamp_ms = 0
            elif gap_ms > 0:
                if gap_ms > self._batch.idle_timeout_ms and state.last_record_timestamp_ms >= min_timestamp_ms:
                    state = conversations[conversation_id] = self._close_idle_conversation(state, utterance, gap_ms)
                state.last_record_timestamp_ms = timestamp_ms
            if utterance.text is not None:
                sequence = self._open_sequences.get(conversation_id) or self._open_sequence(utterance, state)
                transition = track_speaker(state, utterance.speaker)
                sequence.turns.append(Turn(utterance, index, utterance.text, transition))
            if utterance.end:
                self._schedule_close(conversation_id, state, "end")
        return self._sequences

    def _load_state(self, utterance: Utterance) -> ConversationState:
        """Deserialize or create the state for a conversation's first utterance in the batch."""
        data = self._batch.states.get(utterance.conversation_id)
        if data is None:
            batch = self._batch
            is_valid = batch.min_timestamp_ms <= utterance.record_timestamp_ms <= batch.max_timestamp_ms
            time_ms = utterance.record_timestamp_ms if is_valid else batch.max_timestamp_ms
            may_have_lost_context = time_ms <= batch.context_reset_until_ms
            return _create_state(utterance, context_reset_pending=may_have_lost_context)
        state = deserialize_state(data)
        if state is None:
            self._result.corrupt_state_count += 1
            return _create_state(utterance, context_reset_pending=True)
        if state.last_offset < self._batch.truncated_before_offset and state.version:
            self._schedule_close(utterance.conversation_id, state, "idle")
        return state

    def _close_idle_conversation(
        self, state: ConversationState, utterance: Utterance, gap_ms: int
    ) -> ConversationState:
        """Return the state to continue with. An expired conversation retains only its deduplication fields."""
        self._schedule_close(utterance.conversation_id, state, "idle")
        if gap_ms <= self._batch.expiry_timeout_ms:
            return state
        new_state = _create_state(utterance, context_reset_pending=False)
        new_state.recent_id_hashes = state.recent_id_hashes
        new_state.history_length = state.history_length
        new_state.history_hash = state.history_hash
        return new_state

    def _open_sequence(self, utterance: Utterance, state: ConversationState) -> _TurnSequence:
        """Continue the stored context if its model is in service, and start a new context otherwise."""
        conversation_id = utterance.conversation_id
        # `state.version` is cleared only in the emit phase, so a close in this batch is looked up separately.
        is_open = state.version and conversation_id not in self._closed_ids
        model = self._model_selector.get_model(state.version, state.tenant) if is_open else None
        if model:
            sequence = _TurnSequence(conversation_id, state, model, state.act_hidden_state, state.topic_hidden_state)
        else:
            state.last_speaker = 0
            state.first_speaker = 0
            state.tenant = utterance.tenant or state.tenant
            model = self._model_selector.select_model(conversation_id, state.tenant)
            sequence = _TurnSequence(conversation_id, state, model, is_new_context=True)
            self._result.opened_ids.add(conversation_id)
        self._open_sequences[conversation_id] = sequence
        self._sequences.append(sequence)
        return sequence

    def _schedule_close(self, conversation_id: str, state: ConversationState, reason: ConversationCloseReason) -> None:
        if conversation_id in self._open_sequences:
            self._open_sequences.pop(conversation_id).close_reason = reason
        else:
            self._sequences.append(_TurnSequence(conversation_id, state, None, close_reason=reason))
        self._closed_ids.add(conversation_id)


def _create_state(utterance: Utterance, *, context_reset_pending: bool) -> ConversationState:
    return ConversationState(
        context_reset_pending=context_reset_pending, first_offset=utterance.offset, last_offset=utterance.offset
    )


def _admit_utterance(state: ConversationState, utterance: Utterance) -> bool:
    """Record `utterance` in the deduplication fields of `state`. Return False if it was already processed."""
    if utterance.history is not None:
        is_in_history = state.is_in_history(utterance.history)
        state.record_history(utterance.history)
        if is_in_history:
            return False
    if utterance.utterance_id is not None:
        if state.is_duplicate(utterance.utterance_id):
            return False
        state.record_id(utterance.utterance_id)
    return True


def _predict_sequences(model: LoadedModel, sequences: list[_TurnSequence], explain: bool) -> _ModelPredictions:
    """Run both networks of `model`, and set each sequence's final hidden states and `batch_index`."""
    sequences.sort(key=lambda sequence: len(sequence.turns), reverse=True)
    turns = TurnBatch([sequence.turns for sequence in sequences], model.piece_tokenizers)
    if model.acts:
        acts = model.acts.predict(turns, [sequence.act_hidden_state for sequence in sequences], explain)
    else:
        acts = _build_null_predictions(len(turns.texts), len(sequences))
    if model.topics:
        topics = model.topics.predict(turns, [sequence.topic_hidden_state for sequence in sequences])
    else:
        topics = _build_null_predictions(len(turns.texts), len(sequences))
    for index, sequence in enumerate(sequences):
        sequence.act_hidden_state = acts.hidden_states[index]
        sequence.topic_hidden_state = topics.hidden_states[index]
        sequence.batch_index = index
    return _ModelPredictions(acts, topics, turns.first_rows)


def _build_null_predictions(turn_count: int, sequence_count: int) -> Predictions:
    """Build the output for a task that the bundle has no model for."""
    return Predictions([0] * turn_count, [None] * turn_count, [b""] * sequence_count)


def _emit_events(
    sequence: _TurnSequence,
    model: LoadedModel,
    predictions: _ModelPredictions,
    batch: UtteranceBatch,
    result: BatchResult,
) -> None:
    """Advance the conversation's state over `sequence`, and add its labels and closed segments to `result`."""
    state = sequence.state
    totals = _extend_totals(sequence)
    state.version = model.version
    state.act_hidden_state = sequence.act_hidden_state
    state.topic_hidden_state = sequence.topic_hidden_state
    context_reset = state.context_reset_pending or (sequence.is_new_context and state.turn_count > 0)
    state.context_reset_pending = state.context_reset_pending and batch.is_replay
    acts = predictions.acts
    topics = predictions.topics
    topic_labels = model.topics.info.labels if model.topics else None
    if topic_labels is None:  # a previous version may have left a segment open
        result.segments += state.close_segment(sequence.conversation_id, "new_topic")
    topic = segment_index = is_segment_start = None
    for position, turn in enumerate(sequence.turns):
        index = predictions.first_rows[position] + sequence.batch_index
        utterance = turn.utterance
        act_fields = model.act_fields[acts.label_ids[index]]
        if topic_labels is not None:
            topic = topic_labels[topics.label_ids[index]]
            is_segment_start = _advance_segment(state, utterance, act_fields.act, topic, result)
            segment_index = state.segment_count - 1
        label: Label = {
            "event_id": utterance.event_id,
            "conversation_id": sequence.conversation_id,
            "utterance_id": utterance.utterance_id,
            "turn": state.turn_count,
            "speaker": utterance.speaker,
            "timestamp": utterance.timestamp,
            "act": act_fields.act,
            "act_name": act_fields.name,
            "act_group": act_fields.group,
            "act_confidence": acts.confidences[index],
            "topic": topic,
            "topic_confidence": topics.confidences[index],
            "segment": segment_index,
            "segment_start": is_segment_start,
            "model_version": model.version,
            "context_reset": context_reset,
        }
        if utterance.passthrough_fields:
            add_passthrough_fields(label, utterance.passthrough_fields)
        if acts.attention:
            label["attention"] = acts.attention[index]
        result.labels[turn.utterance_index] = label
        totals.add_turn(act_fields.act, topic, topics.confidences[index])
        state.turn_count += 1
        context_reset = False


def _extend_totals(sequence: _TurnSequence) -> ConversationTotals:
    """Return the conversation's totals, created if necessary, with the end time of `sequence`."""
    state = sequence.state
    totals = state.get_totals()
    if totals is None:
        first = sequence.turns[0].utterance
        totals = ConversationTotals(
            first.event_id, state.turn_count, first.timestamp, first.record_timestamp_ms, first.passthrough_fields
        )
    last = sequence.turns[-1].utterance
    totals.ended_at = last.timestamp
    totals.last_record_timestamp_ms = last.record_timestamp_ms
    state.totals = totals
    return totals


def _advance_segment(
    state: ConversationState, utterance: Utterance, act: str | None, topic: str | None, result: BatchResult
) -> bool:
    """Add a turn to the open segment, or to a new one if `topic` differs. Return whether it started a segment."""
    segment = state.open_segment
    is_segment_start = False
    if segment is None or segment.topic != topic:
        result.segments += state.close_segment(utterance.conversation_id, "new_topic")
        segment = state.open_segment = OpenSegment(
            first_event_id=utterance.event_id,
            first_turn=state.turn_count,
            topic=topic,
            started_at=utterance.timestamp,
            first_record_timestamp_ms=utterance.record_timestamp_ms,
            version=state.version,
            passthrough_fields=utterance.passthrough_fields,
        )
        state.segment_count += 1
        is_segment_start = True
    segment.ended_at = utterance.timestamp
    segment.last_record_timestamp_ms = utterance.record_timestamp_ms
    if act is not None:
        segment.act_counts[act] = segment.act_counts.get(act, 0) + 1
    return is_segment_start
