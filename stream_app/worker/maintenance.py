"""The periodic jobs that the poll loop runs between batches."""

import time
from collections.abc import Sequence

from stream_app.concurrency import BackgroundTask, gather_all, get_time_ms
from stream_app.kafka.producer_pool import ProducerPool
from stream_app.pipeline.committer import BatchCommitter
from stream_app.pipeline.deletion import DeletionRequestLog
from stream_app.pipeline.expiration import ExpirationScanner
from stream_app.pipeline.in_flight import InFlightCommit
from stream_app.pipeline.partition import PartitionContext
from stream_app.state.placement import PlacementIndex

OFFSET_COMMIT_INTERVAL_SECONDS = 1.0


class MaintenanceScheduler:
    """Schedules conversation expiration, offset commits, deletion requests and cleanup."""

    def __init__(
        self,
        *,
        committer: BatchCommitter,
        in_flight: InFlightCommit,
        expiration: ExpirationScanner,
        deletion_log: DeletionRequestLog,
        producers: ProducerPool,
        placements: PlacementIndex,
    ) -> None:
        self._committer = committer
        self._in_flight = in_flight
        self._expiration = expiration
        self._deletion_log = deletion_log
        self._producers = producers
        self._placements = placements
        self._offset_commit = BackgroundTask()
        self._next_offset_commit_at = 0.0

    async def run_due_jobs(self, partitions: Sequence[PartitionContext]) -> None:
        """Run each job that is due. All `partitions` must be recovered."""
        if self._expiration.is_due(get_time_ms()):
            await self._expire_conversations(partitions)
        if self._is_cleanup_due(partitions):
            await self.wait_for_commits()
            await self._apply_deletion_requests(partitions)
            await self._release_resources(partitions)
        if self._is_offset_commit_due():
            await self._start_offset_commit(partitions)

    async def wait_for_commits(self) -> None:
        """Wait for the in-flight batch commit and the background offset commit, and raise their first exception."""
        await gather_all([self._in_flight.wait(), self._offset_commit.wait()])

    def cancel(self) -> None:
        """Cancel the background offset commit."""
        self._offset_commit.cancel()

    async def _expire_conversations(self, partitions: Sequence[PartitionContext]) -> None:
        await self._in_flight.wait()
        await self._committer.commit_updates(await self._expiration.scan_partitions(partitions, get_time_ms()))

    def _is_cleanup_due(self, partitions: Sequence[PartitionContext]) -> bool:
        """Return whether an offset commit has completed. Only a deletion request interrupts a pipelined backlog."""
        if not self._offset_commit.is_done:
            return False
        return not self._in_flight.is_pending or any(map(self._deletion_log.has_unapplied_requests, partitions))

    async def _apply_deletion_requests(self, partitions: Sequence[PartitionContext]) -> None:
        await self._committer.commit_updates(await self._deletion_log.build_deletion_updates(partitions))

    async def _release_resources(self, partitions: Sequence[PartitionContext]) -> None:
        await self._committer.clear_outboxes(partitions)
        await self._producers.close_unassigned_producers([partition.topic_partition for partition in partitions])

    def _is_offset_commit_due(self) -> bool:
        is_running = self._offset_commit.is_pending and not self._offset_commit.is_done
        return not is_running and time.monotonic() >= self._next_offset_commit_at

    async def _start_offset_commit(self, partitions: Sequence[PartitionContext]) -> None:
        """Commit offsets, poll the control topic and verify Redis in the background, so that no batch waits."""
        await self._offset_commit.wait()  # raises the previous commit's exception
        self._next_offset_commit_at = time.monotonic() + OFFSET_COMMIT_INTERVAL_SECONDS
        self._offset_commit.start(
            lambda: gather_all(
                [
                    self._deletion_log.read_to_end(),
                    self._committer.commit_offsets(partitions),
                    self._verify_placements(partitions),
                ]
            )
        )

    async def _verify_placements(self, partitions: Sequence[PartitionContext]) -> None:
        """Raise `FencedError` if Redis has lost entries, because other workers wait until they are registered again."""
        claim_counts = {partition.index: partition.claim_count for partition in partitions if partition.changelog}
        if claim_counts:
            await self._placements.verify_markers(claim_counts)
