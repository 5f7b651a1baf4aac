"""Prometheus metrics. Per-utterance values are aggregated for each batch before they are recorded."""

import collections
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, compress
from operator import attrgetter, itemgetter
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from models.errors import RejectionReason
from models.records.events import Label
from models.records.utterance import Utterance

TASKS = ("act", "topic")
LOW_CONFIDENCE_THRESHOLD = 0.5
LATENCY_BUCKETS_MS = (2, 5, 10, 25, 50, 100, 250, 1000, 5000, 60_000)
BATCH_SIZE_BUCKETS = (1, 4, 16, 64, 256, 1024, 4096)


class BatchMetrics:
    """The counts of one batch. They are recorded only after its output is delivered."""

    def __init__(self) -> None:
        self.timestamp_counts = collections.Counter[int]()  # labels by input record timestamp (ms)
        self.label_counts = {task: collections.Counter[str | None]() for task in TASKS}
        self.low_confidence_counts = dict.fromkeys(TASKS, 0)
        self.rejection_reasons: list[RejectionReason] = []
        self.skipped_record_count = 0
        self.corrupt_state_count = 0

    def add_labels(self, utterances: Sequence[Utterance], labels: Sequence[Label | None]) -> None:
        """Count `labels`, where `labels[i]` belongs to `utterances[i]` and is None if it has no label."""
        self.timestamp_counts.update(map(attrgetter("record_timestamp_ms"), compress(utterances, labels)))
        for task, counts in self.label_counts.items():
            counts.update(map(itemgetter(task), filter(None, labels)))
            confidences = filter(None, map(itemgetter(f"{task}_confidence"), filter(None, labels)))
            self.low_confidence_counts[task] += len(list(filter(LOW_CONFIDENCE_THRESHOLD.__gt__, confidences)))


class _LatencyHistogram(Collector):
    """A histogram with weighted observations. `Histogram.observe` would need one call for each utterance."""

    def __init__(self) -> None:
        self._bucket_counts = [0] * (len(LATENCY_BUCKETS_MS) + 1)
        self._sum_ms = 0

    def observe(self, latency_ms: int, count: int) -> None:
        self._bucket_counts[bisect_left(LATENCY_BUCKETS_MS, latency_ms)] += count
        self._sum_ms += latency_ms * count

    def collect(self) -> Iterator[Metric]:
        upper_bounds = [*(str(bound_ms / 1000) for bound_ms in LATENCY_BUCKETS_MS), "+Inf"]
        yield HistogramMetricFamily(
            "turnstream_latency_seconds",
            "Time from an input record's timestamp to the delivery of its label.",
            buckets=list(zip(upper_bounds, accumulate(self._bucket_counts), strict=True)),
            sum_value=self._sum_ms / 1000,
        )


class TrafficMetrics:
    """Counts of delivered labels, dead letters, skipped records and corrupt states."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._utterances = Counter("turnstream_utterances", "Utterances labelled.", registry=registry)
        self._labels = Counter("turnstream_labels", "Utterances by label.", ["task", "label"], registry=registry)
        self._low_confidence = Counter(
            "turnstream_low_confidence",
            f"Labels with a confidence below {LOW_CONFIDENCE_THRESHOLD}.",
            ["task"],
            registry=registry,
        )
        self._dead_letters = Counter("turnstream_dead_letters", "Rejected records.", ["reason"], registry=registry)
        self._skipped = Counter("turnstream_skipped_records", "Records skipped by the mapping.", registry=registry)
        self._corrupt_states = Counter(
            "turnstream_corrupt_states", "Stored conversation states that could not be decoded.", registry=registry
        )
        self._batch_size = Histogram(
            "turnstream_batch_size", "Utterances labelled per batch.", buckets=BATCH_SIZE_BUCKETS, registry=registry
        )
        self._latency = _LatencyHistogram()
        registry.register(self._latency)
        _initialize_series(self._low_confidence, TASKS)
        _initialize_series(self._dead_letters, get_args(RejectionReason))

    def record_batch(self, batch: BatchMetrics, delivered_at_ms: int) -> None:
        """Add the counts of a delivered batch."""
        if batch.skipped_record_count:
            self._skipped.inc(batch.skipped_record_count)
        if batch.corrupt_state_count:
            self._corrupt_states.inc(batch.corrupt_state_count)
        for reason in batch.rejection_reasons:
            self._dead_letters.labels(reason).inc()
        if batch.timestamp_counts:
            self._record_labels(batch, delivered_at_ms)

    def _record_labels(self, batch: BatchMetrics, delivered_at_ms: int) -> None:
        utterance_count = batch.timestamp_counts.total()
        self._utterances.inc(utterance_count)
        self._batch_size.observe(utterance_count)
        for timestamp_ms, count in batch.timestamp_counts.items():
            self._latency.observe(max(0, delivered_at_ms - timestamp_ms), count)
        for task, counts in batch.label_counts.items():
            self._low_confidence.labels(task).inc(batch.low_confidence_counts[task])
            for label, count in counts.items():
                self._labels.labels(task, label or "(none)").inc(count)


class ServedVersions(NamedTuple):
    """The versions that new conversations of one route use."""

    current: str
    canary: str | None


class ModelMetrics:
    """The loaded model versions, and failures to load them. Nothing is exported if `registry` is None."""

    def __init__(self, registry: CollectorRegistry | None) -> None:
        errors = Counter(
            "turnstream_model_errors", "Failures to read the registry or to load a bundle.", ["kind"], registry=registry
        )
        self.registry_errors = errors.labels("registry")
        self.bundle_errors = errors.labels("bundle")
        self._versions = Gauge(
            "turnstream_model_version", "1 for each loaded version.", ["version", "role"], registry=registry
        )
        self._tenant_versions = Gauge(
            "turnstream_tenant_version",
            "1 for each version that a tenant in the registry is served.",
            ["tenant", "version", "role"],
            registry=registry,
        )

    def set_versions(self, loaded_versions: Iterable[str], routes: Mapping[str | None, ServedVersions]) -> None:
        """Replace the exported versions and their roles. `routes` is by tenant, with the default under None."""
        roles = {route.canary: "canary" for route in routes.values()}
        roles |= {route.current: "current" for route in routes.values()}
        self._versions.clear()
        for version in loaded_versions:
            self._versions.labels(version, roles.get(version, "finishing")).set(1)
        self._tenant_versions.clear()
        for tenant, route in routes.items():
            for role, served_version in route._asdict().items():
                if tenant is not None and served_version:
                    self._tenant_versions.labels(tenant, served_version, role).set(1)


class HealthMetrics:
    """Consumer lag and the values that the probes report."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.lag = Gauge(
            "turnstream_lag_records", "Unprocessed records in a partition.", ["topic", "partition"], registry=registry
        )
        self.ready = Gauge("turnstream_ready", "1 while the worker is ready.", registry=registry)
        self.stalled_partitions = Gauge(
            "turnstream_stuck_partitions", "Partitions with lag whose offset does not advance.", registry=registry
        )


def _initialize_series(counter: Counter, label_values: Iterable[str]) -> None:
    """Export each series as 0, because `increase()` cannot detect the first increment of a new series."""
    for label_value in label_values:
        counter.labels(label_value)
