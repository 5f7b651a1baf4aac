"""The warnings for a mapping that matches no records, or that takes request IDs for conversation IDs."""

import logging
import time
from collections.abc import Iterable
from typing import Any

from models.mapping.decoder import SkippedRecordStats
from models.records.utterance import Utterance

logger = logging.getLogger(__name__)

WARNING_INTERVAL_SECONDS = 60
MIN_SKIPPED_AFTER_MATCH = 1000
MAX_SAMPLED_REQUESTS = 10_000


class RequestIdDetector:
    """Warns once if a record with `history` continues another conversation's, before any conversation ID recurs."""

    def __init__(self) -> None:
        self.is_finished = False
        self._hashes_by_id: dict[str, int] = {}
        self._record_hashes: set[int] = set()

    def observe_utterance(self, utterance: Utterance) -> None:
        """Examine the record of `utterance` if this is its last message."""
        position = utterance.history
        if self.is_finished or position is None or not position.is_last_message:
            return
        record_hash = position.prefix_hashes[-1]
        # A rekeyed record is observed twice, which is no recurrence.
        has_recurred = self._hashes_by_id.setdefault(utterance.conversation_id, record_hash) != record_hash
        if has_recurred or len(self._hashes_by_id) > MAX_SAMPLED_REQUESTS:
            self.is_finished = True
        elif not self._record_hashes.isdisjoint(position.prefix_hashes[:-1]):
            self.is_finished = True
            logger.warning(
                "record %s repeats the messages of a record with another conversation ID. If `id` or the key names a "
                "request and not a conversation, each history is labelled again; add a `conversation_id` field",
                utterance.event_id,
            )
        self._record_hashes.add(record_hash)


class MappingMonitor:
    """Warns if the mapping has never matched, or has skipped `MIN_SKIPPED_AFTER_MATCH` consecutive records."""

    def __init__(self, mapping_name: str | None) -> None:
        self._mapping_name = mapping_name
        self._skipped = SkippedRecordStats()
        self._warning_threshold = 1
        self._next_warning_at = 0.0
        self._request_ids = RequestIdDetector()

    def observe_batch(self, utterances: Iterable[Utterance], skipped_values: Iterable[Any]) -> None:
        """Record the utterances that the mapping produced from one batch, and the record values that it skipped."""
        if not self._mapping_name:
            return
        has_text = False
        for utterance in utterances:
            self._request_ids.observe_utterance(utterance)
            has_text = has_text or utterance.text is not None
            if has_text and (utterance.history is None or self._request_ids.is_finished):
                break
        if has_text:
            self._skipped = SkippedRecordStats()
            self._warning_threshold = MIN_SKIPPED_AFTER_MATCH
            return
        for value in skipped_values:
            self._skipped.add(value)
        if self._skipped.count >= self._warning_threshold and time.monotonic() >= self._next_warning_at:
            self._next_warning_at = time.monotonic() + WARNING_INTERVAL_SECONDS
            logger.warning("%s", self._skipped.format_message(self._mapping_name))
