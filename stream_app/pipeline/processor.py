"""Batch processing: from fetched records to one `StateUpdate` for each partition."""

import asyncio
import logging
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from aiokafka import ConsumerRecord

from models.errors import ServiceUnavailableError
from models.inference.engine import BatchResult, UtteranceBatch, label_batches
from models.inference.state import serialize_state
from stream_app.concurrency import gather_all, get_time_ms
from stream_app.observability.metrics import BatchMetrics
from stream_app.pipeline.deletion import DeletionRequestLog
from stream_app.pipeline.deserializer import MAX_EXPANDED_BYTES, DecodedBatch, RecordDeserializer
from stream_app.pipeline.held_records import has_held_records, hold_records
from stream_app.pipeline.key_validation import PartitionInput, reject_mispartitioned_records, reject_unkeyed_records
from stream_app.pipeline.model_manager import ModelManager, ModelNotLoadedError
from stream_app.pipeline.origins import restore_origins
from stream_app.pipeline.partition import PartitionContext
from stream_app.pipeline.serializer import EventSerializer
from stream_app.settings import Settings
from stream_app.state.checkpoint import Checkpoint, StateUpdate
from stream_app.state.placement import PlacementIndex

logger = logging.getLogger(__name__)

# Larger batches run on a thread, so that the event loop can serve probes and the in-flight commit.
MAX_UTTERANCES_ON_EVENT_LOOP = 400
MIN_VALID_TIMESTAMP_MS = 10**12  # September 2001; a lower value is in seconds, or from a clock that was never set


@dataclass
class ProcessedBatch:
    """The uncommitted result of one fetch. `metrics` and `decoded_batches` exclude replaying partitions.

    `deferred_records` are those beyond the batch's output limit. The caller processes them after it commits `updates`.
    """

    updates: dict[PartitionContext, StateUpdate] = field(default_factory=dict)
    metrics: BatchMetrics = field(default_factory=BatchMetrics)
    decoded_batches: list[DecodedBatch] = field(default_factory=list)
    deferred_records: dict[PartitionContext, Sequence[ConsumerRecord]] = field(default_factory=dict)


class BatchProcessor:
    """Deserializes records, loads state, runs the engine and serializes events. It commits and produces nothing."""

    def __init__(
        self,
        settings: Settings,
        *,
        placements: PlacementIndex,
        deserializer: RecordDeserializer,
        serializer: EventSerializer,
        model_manager: ModelManager,
        deletion_log: DeletionRequestLog,
    ) -> None:
        self._settings = settings
        self._placements = placements
        self._deserializer = deserializer
        self._serializer = serializer
        self._model_manager = model_manager
        self._deletion_log = deletion_log
        self._idle_timeout_ms = int(settings.idle_seconds * 1000)
        self._expiry_timeout_ms = self._idle_timeout_ms + int(settings.expiry_seconds * 1000)
        self._engine_executor = ThreadPoolExecutor(1)

    async def process_batch(
        self, fetch: Mapping[PartitionContext, Sequence[ConsumerRecord]], on_states_loaded: Callable[[], None]
    ) -> ProcessedBatch:
        """Process each partition's unprocessed records. Call `on_states_loaded` after the last Redis read."""
        processed = ProcessedBatch()
        updates = processed.updates
        decoded, processed.deferred_records = await self._decode_fetch(fetch)
        fetch = {
            partition: fetch[partition][: len(fetch[partition]) - len(decoded_batch.deferred_records)]
            for partition, decoded_batch in decoded.items()
        }
        now_ms = get_time_ms()
        keyed_partitions = []
        for partition, records in fetch.items():
            context_reset_end_ms = _estimate_start_time(records, decoded[partition], now_ms) + self._idle_timeout_ms
            updates[partition] = StateUpdate(partition.build_next_checkpoint(records, context_reset_end_ms))
            if partition.topic_partition.topic == self._settings.keyed_topic:
                keyed_partitions.append(partition)
            else:
                rekeyed = self._serializer.rekey_records(records, decoded[partition].utterances)
                updates[partition].outbox = rekeyed.records
                decoded[partition].rejected_records += rekeyed.rejected_records

        states = await gather_all(
            partition.store.load_states([utterance.conversation_id for utterance in decoded[partition].utterances])
            for partition in keyed_partitions
        )
        inputs = {
            partition: PartitionInput(fetch[partition], decoded[partition], partition_states)
            for partition, partition_states in zip(keyed_partitions, states, strict=True)
        }
        for partition, unused_claims in (await reject_mispartitioned_records(self._placements, inputs)).items():
            updates[partition].deleted_ids = unused_claims
        on_states_loaded()
        batches = [
            self._build_engine_batch(partition, partition_input, updates[partition].checkpoint, now_ms)
            for partition, partition_input in inputs.items()
        ]
        results = None if self._model_manager.unavailable_tenants else await self._run_engine(batches)
        # Only the engine deserializes every state, so a hold that outlasts its cause shows in the results.
        if results is None or any(has_held_records(result.conversations.values()) for result in results):
            batches, results = await self._run_engine_with_holds(inputs, batches)

        for partition, batch, result in zip(keyed_partitions, batches, results, strict=True):
            self._add_engine_result(processed, partition, batch, result)
        for partition, decoded_batch in decoded.items():
            if not partition.is_replaying:
                self._add_rejections(processed, partition, decoded_batch)
        return processed

    async def _decode_fetch(
        self, fetch: Mapping[PartitionContext, Sequence[ConsumerRecord]]
    ) -> tuple[dict[PartitionContext, DecodedBatch], dict[PartitionContext, Sequence[ConsumerRecord]]]:
        """Decode `fetch` until its output reaches `MAX_EXPANDED_BYTES`. Return the batches and the other records."""
        decoded = {}
        deferred_records = {}
        remaining_bytes = MAX_EXPANDED_BYTES
        for partition, records in fetch.items():
            if remaining_bytes > 0:
                decoded[partition] = await self._decode_records(partition, records, remaining_bytes)
                remaining_bytes -= decoded[partition].expanded_bytes
                records = decoded[partition].deferred_records
            if records:
                deferred_records[partition] = records
        return decoded, deferred_records

    async def _decode_records(
        self, partition: PartitionContext, records: Sequence[ConsumerRecord], max_expanded_bytes: int
    ) -> DecodedBatch:
        """Deserialize `records`, drop deleted conversations, and reject the records that need a key and have none."""
        decoded = await self._deserializer.deserialize_batch(records, max_expanded_bytes)
        is_keyed_topic = partition.topic_partition.topic == self._settings.keyed_topic
        if is_keyed_topic and self._settings.rekey:
            restore_origins(records, decoded.utterances)
        decoded.utterances = self._deletion_log.exclude_deleted_utterances(decoded.utterances)
        if is_keyed_topic and partition.partition_count > 1:
            reject_unkeyed_records(decoded)
        return decoded

    def _build_engine_batch(
        self, partition: PartitionContext, partition_input: PartitionInput, checkpoint: Checkpoint, now_ms: int
    ) -> UtteranceBatch:
        return UtteranceBatch(
            partition_input.decoded.utterances,
            partition_input.states,
            idle_timeout_ms=self._idle_timeout_ms,
            expiry_timeout_ms=self._expiry_timeout_ms,
            min_timestamp_ms=MIN_VALID_TIMESTAMP_MS,
            max_timestamp_ms=now_ms,
            context_reset_until_ms=checkpoint.context_reset_until_ms,
            truncated_before_offset=checkpoint.truncated_before_offset,
            is_replay=partition.is_replaying,
        )

    async def _run_engine(self, batches: list[UtteranceBatch]) -> list[BatchResult]:
        use_thread = sum(len(batch.utterances) for batch in batches) > MAX_UTTERANCES_ON_EVENT_LOOP
        while True:
            try:
                if use_thread:
                    return await asyncio.get_running_loop().run_in_executor(
                        self._engine_executor, label_batches, batches, self._model_manager
                    )
                return label_batches(batches, self._model_manager)
            except ModelNotLoadedError as error:
                await self._model_manager.load_model(error.version)

    async def _run_engine_with_holds(
        self, inputs: Mapping[PartitionContext, PartitionInput], batches: list[UtteranceBatch]
    ) -> tuple[list[UtteranceBatch], list[BatchResult]]:
        """Return `batches` without the records that must be held, and their results with the updated holds."""
        unavailable_tenants = self._model_manager.unavailable_tenants
        admitted_batches = []
        held_states = []
        for (partition, partition_input), batch in zip(inputs.items(), batches, strict=True):
            states = hold_records(partition_input, unavailable_tenants, batch.context_reset_until_ms)
            if states and partition.is_replaying:  # their labels are already published, so they cannot be resent
                raise ServiceUnavailableError(f"cannot replay {partition.name} until every tenant's version loads")
            held_states.append(states)
            serialized_states = {conversation_id: serialize_state(state) for conversation_id, state in states.items()}
            admitted_batches.append(
                replace(
                    batch,
                    utterances=partition_input.decoded.utterances,
                    states=ChainMap(serialized_states, batch.states),  # type: ignore[arg-type]  # it is only read
                )
            )
        results = await self._run_engine(admitted_batches)
        for batch, states, result in zip(admitted_batches, held_states, results, strict=True):
            for conversation_id in states.keys() - result.conversations.keys():
                result.conversations[conversation_id] = states[conversation_id]
                result.states[conversation_id] = batch.states[conversation_id]
        return admitted_batches, results

    def _add_engine_result(
        self, processed: ProcessedBatch, partition: PartitionContext, batch: UtteranceBatch, result: BatchResult
    ) -> None:
        if result.corrupt_state_count:
            logger.warning("discarded %d corrupt conversation states on %s", result.corrupt_state_count, partition.name)
            processed.metrics.corrupt_state_count += result.corrupt_state_count
        update = processed.updates[partition]
        update.conversations = result.conversations
        update.serialized_states = result.states
        update.opened_ids = result.opened_ids
        if not partition.is_replaying:
            update.outbox = self._serializer.serialize_labels(batch.utterances, result.labels)
            update.outbox += self._serializer.serialize_closing_events(result.segments, result.summaries)
            processed.metrics.add_labels(batch.utterances, result.labels)

    def _add_rejections(self, processed: ProcessedBatch, partition: PartitionContext, decoded: DecodedBatch) -> None:
        """Append the dead letters of `decoded` to the outbox, and count its rejected and skipped records."""
        for rejected in decoded.rejected_records:
            headers = self._deserializer.select_replay_headers(rejected.record)
            processed.updates[partition].outbox.append(self._serializer.serialize_dead_letter(rejected, headers))
            processed.metrics.rejection_reasons.append(rejected.error.reason)
        processed.metrics.skipped_record_count += len(decoded.skipped_values)
        processed.decoded_batches.append(decoded)


def _estimate_start_time(records: Sequence[ConsumerRecord], decoded: DecodedBatch, now_ms: int) -> int:
    """Return the timestamp of the first source record, or `now_ms` if it is not a valid time."""
    timestamp_ms = decoded.utterances[0].record_timestamp_ms if decoded.utterances else records[0].timestamp
    return timestamp_ms if MIN_VALID_TIMESTAMP_MS <= timestamp_ms <= now_ms else now_ms
