"""Reads of the changelog: its last commit, its keys and its states."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field

from aiokafka import ConsumerRecord, TopicPartition

from stream_app.kafka.log_reader import LogReader
from stream_app.state.changelog import COMMIT_KEY, ChangelogCommit, decode_commit
from stream_app.state.checkpoint import NO_COMMIT


@dataclass
class ChangelogTail:
    """The end of one changelog partition.

    Attributes:
        offsets: The offsets that the partition holds.
        commit: The last valid commit, or None.
        commit_offset: The offset of `commit`, or `NO_COMMIT`.
        uncommitted_keys: The keys that were written after `commit`.
    """

    offsets: range
    commit: ChangelogCommit | None = None
    commit_offset: int = NO_COMMIT
    uncommitted_keys: set[bytes] = field(default_factory=set)

    def add_records(self, records: Sequence[ConsumerRecord]) -> None:
        """Advance over the partition's next `records`."""
        for record in records:
            if record.key != COMMIT_KEY:
                self.uncommitted_keys.add(record.key)
            elif record.value is None:
                self.discard_commit()
            else:
                commit = decode_commit(record)
                if commit.expected_offset in (None, record.offset):
                    self.commit = commit
                    self.commit_offset = record.offset
                    self.uncommitted_keys = set()

    def discard_commit(self) -> None:
        """Treat the partition as if it had no commit."""
        self.commit = None
        self.commit_offset = NO_COMMIT


class ChangelogReader:
    """Reads several changelog partitions at once. `reader` must be `read_committed`."""

    def __init__(self, reader: LogReader) -> None:
        self._reader = reader

    async def read_tails(self, known_commits: Mapping[TopicPartition, int]) -> dict[TopicPartition, ChangelogTail]:
        """Return each partition's tail. `known_commits` has the offset of a recent commit, to start the search at."""
        offset_ranges = await self._reader.get_offset_ranges(list(known_commits))
        tails = {topic_partition: ChangelogTail(offsets) for topic_partition, offsets in offset_ranges.items()}
        search_ranges = {}
        for topic_partition, offsets in offset_ranges.items():
            known_offset = known_commits[topic_partition]
            search_ranges[topic_partition] = range(known_offset, offsets.stop) if known_offset in offsets else offsets
        async for topic_partition, records in self._reader.read_ranges(search_ranges):
            tails[topic_partition].add_records(records)
        return tails

    async def read_latest_records(
        self, offset_ranges: Mapping[TopicPartition, range]
    ) -> AsyncIterator[tuple[TopicPartition, dict[bytes, ConsumerRecord]]]:
        """Yield each key's latest record in each fetch of `offset_ranges`."""
        async for topic_partition, records in self._reader.read_ranges(offset_ranges):
            yield topic_partition, {record.key: record for record in records}

    async def read_live_keys(self, offset_ranges: Mapping[TopicPartition, range]) -> dict[TopicPartition, set[bytes]]:
        """Return each partition's keys whose latest record in `offset_ranges` is not a tombstone."""
        live_keys: dict[TopicPartition, set[bytes]] = {topic_partition: set() for topic_partition in offset_ranges}
        async for topic_partition, records_by_key in self.read_latest_records(offset_ranges):
            for key, record in records_by_key.items():
                if record.value is None:
                    live_keys[topic_partition].discard(key)
                else:
                    live_keys[topic_partition].add(key)
        return live_keys
