"""Dead-lettering of the records of a tenant that has no loaded model, and their release in the original order.

Each held record gets a sequence number in each of its conversations. A conversation accepts no other record until all
of its held records have been resent, so no turn is labelled without the turns before it.
"""

from collections.abc import Iterable, Set
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from aiokafka import ConsumerRecord

from models.errors import InvalidRecordError
from models.inference.state import ConversationState, RecordHold, deserialize_state
from stream_app.pipeline.deserializer import HELD_HEADER_NAME, RejectedRecord
from stream_app.pipeline.key_validation import PartitionInput

_NO_MODEL_ERROR = InvalidRecordError(
    "no_model", "the tenant's model does not load; repair it, then run `turnstream dead-letters resend`"
)
_OUT_OF_ORDER_ERROR = InvalidRecordError(
    "no_model", "earlier records of the conversation are dead letters; run `turnstream dead-letters resend`"
)


def has_held_records(states: Iterable[ConversationState]) -> bool:
    """Return whether any of `states` has a held record that has not been released."""
    return any(hold.is_pending for hold in filter(None, map(attrgetter("hold"), states)))


def hold_records(
    partition_input: PartitionInput, unavailable_tenants: Set[str], context_reset_until_ms: float
) -> dict[str, ConversationState]:
    """Reject the records that must be held, and release resent ones in order. Return the states that changed."""
    records, decoded, serialized_states = partition_input
    records_by_offset = {record.offset: record for record in records}
    states: dict[str, ConversationState] = {}
    changed_states: dict[str, ConversationState] = {}
    rejected_records = []
    for offset, group in groupby(decoded.utterances, attrgetter("offset")):
        record = records_by_offset[offset]
        record_states = {}
        tenants = set()
        for utterance in group:
            conversation_id = utterance.conversation_id
            if conversation_id not in states:
                data = serialized_states.get(conversation_id)
                may_have_lost_context = data is not None or utterance.record_timestamp_ms <= context_reset_until_ms
                states[conversation_id] = deserialize_state(data or b"") or ConversationState(
                    context_reset_pending=may_have_lost_context, first_offset=offset, last_offset=offset
                )
            record_states[conversation_id] = states[conversation_id]
            tenants |= {utterance.tenant, states[conversation_id].tenant}
        is_available = tenants.isdisjoint(unavailable_tenants)
        if is_available and not has_held_records(record_states.values()):
            continue
        changed_states |= record_states
        holds = [_get_or_create_hold(state) for state in record_states.values()]
        numbers = _parse_sequence_numbers(record, holds) or _assign_sequence_numbers(holds)
        if is_available and numbers == [hold.released_count for hold in holds]:
            for hold in holds:
                hold.released_count += 1
        else:
            error = _OUT_OF_ORDER_ERROR if is_available else _NO_MODEL_ERROR
            rejected_records.append(RejectedRecord(_set_sequence_numbers(record, numbers), error))
    decoded.reject_records(rejected_records)
    return changed_states


def _get_or_create_hold(state: ConversationState) -> RecordHold:
    state.last_record_timestamp_ms = 0  # a resent record has a new timestamp, so its gap must not close `state`
    state.hold = state.hold or RecordHold()
    return state.hold


def _assign_sequence_numbers(holds: list[RecordHold]) -> list[int]:
    numbers = [hold.held_count for hold in holds]
    for hold in holds:
        hold.held_count += 1
    return numbers


def _parse_sequence_numbers(record: ConsumerRecord, holds: list[RecordHold]) -> list[int] | None:
    """Return the sequence numbers of a resent `record`, or None unless each is unreleased in its hold."""
    try:
        numbers = [int(number) for number in (dict(record.headers).get(HELD_HEADER_NAME) or b"").split(b",")]
        pairs = list(zip(numbers, holds, strict=True))
    except ValueError:
        return None
    return numbers if all(hold.released_count <= number < hold.held_count for number, hold in pairs) else None


def _set_sequence_numbers(record: ConsumerRecord, numbers: list[int]) -> ConsumerRecord:
    headers = [header for header in record.headers if header[0] != HELD_HEADER_NAME]
    return replace(record, headers=(*headers, (HELD_HEADER_NAME, ",".join(map(str, numbers)).encode())))
