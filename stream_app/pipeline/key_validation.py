"""Rejection of records that would split a conversation's state across partitions."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from aiokafka import ConsumerRecord

from models.errors import InvalidRecordError
from stream_app.pipeline.deserializer import DecodedBatch, RejectedRecord
from stream_app.pipeline.partition import PartitionContext
from stream_app.state.placement import Claim, PlacementIndex

REMEDIATION_HINT = "key records by conversation ID, or set TURNSTREAM_REKEY=true"
_MISSING_KEY_ERROR = InvalidRecordError(
    "no_key", f"the record has no key, on a topic with several partitions; {REMEDIATION_HINT}"
)
_WRONG_PARTITION_ERROR = InvalidRecordError(
    "wrong_key",
    "the conversation began on another partition; run `turnstream dead-letters resend`. "
    f"To prevent this, use one partitioner in all producers and {REMEDIATION_HINT}",
)


class PartitionInput(NamedTuple):
    """One partition's records, their decoded form, and a mapping that includes their conversations' stored states."""

    records: Sequence[ConsumerRecord]
    decoded: DecodedBatch
    states: Mapping[str, bytes]


def reject_unkeyed_records(decoded: DecodedBatch) -> None:
    """Reject the records without a key whose utterances are still in `decoded`."""
    unkeyed_records = {record.offset: record for record, _ in decoded.key_mismatches if not record.key}
    if unkeyed_records:
        offsets = dict.fromkeys(utterance.offset for utterance in decoded.utterances)
        decoded.reject_records(
            [
                RejectedRecord(unkeyed_records[offset], _MISSING_KEY_ERROR)
                for offset in offsets
                if offset in unkeyed_records
            ]
        )


async def reject_mispartitioned_records(
    placements: PlacementIndex, inputs: Mapping[PartitionContext, PartitionInput]
) -> dict[PartitionContext, set[str]]:
    """Claim each conversation that has no state, and reject the records of those that another partition owns.

    Any key, such as a customer ID, is valid while it keeps the conversation on one partition.

    Returns:
        Each partition's unused claims: conversations whose only records were rejected because of another conversation.
    """
    claims = _list_claims(inputs)
    if not claims:
        return {}
    partitions = {partition.index: partition for partition in inputs}
    refused_claims, claim_counts = await placements.claim_conversations(
        claims,
        {index: partition.claim_count for index, partition in partitions.items()},
        max(partition.partition_count for partition in inputs),
    )
    for index, claim_count in claim_counts.items():
        partitions[index].record_claims(claim_count)
    unused_claims = {}
    for index in {claim.partition for claim in refused_claims}:
        partition_input = inputs[partitions[index]]
        foreign_ids = {claim.conversation_id for claim in refused_claims if claim.partition == index}
        _reject_conversations(partition_input, foreign_ids)
        claimed_ids = {claim.conversation_id for claim in claims if claim.partition == index} - foreign_ids
        used_ids = {utterance.conversation_id for utterance in partition_input.decoded.utterances}
        unused_claims[partitions[index]] = claimed_ids - used_ids
    return unused_claims


def _list_claims(inputs: Mapping[PartitionContext, PartitionInput]) -> list[Claim]:
    """Return a claim for each conversation without a state. Between partitions, the earliest record comes first."""
    first_timestamps: dict[Claim, int] = {}
    for partition, (_, decoded, states) in inputs.items():
        timestamps_by_id = {
            utterance.conversation_id: utterance.record_timestamp_ms
            for utterance in reversed(decoded.utterances)
            if utterance.conversation_id not in states
        }
        for conversation_id, timestamp_ms in timestamps_by_id.items():
            first_timestamps[Claim(conversation_id, partition.index)] = timestamp_ms
    return sorted(first_timestamps, key=first_timestamps.__getitem__)


def _reject_conversations(partition_input: PartitionInput, conversation_ids: Collection[str]) -> None:
    records, decoded, _ = partition_input
    offsets = {utterance.offset for utterance in decoded.utterances if utterance.conversation_id in conversation_ids}
    decoded.reject_records(
        [RejectedRecord(record, _WRONG_PARTITION_ERROR) for record in records if record.offset in offsets]
    )
