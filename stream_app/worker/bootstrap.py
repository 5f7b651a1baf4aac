"""The composition root: opens the worker's connections and constructs its components."""

import asyncio
from contextlib import AsyncExitStack, suppress
from functools import partial

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import (
    KafkaConnectionError,
    LeaderNotAvailableError,
    NodeNotReadyError,
    RequestTimedOutError,
    UnknownTopicOrPartitionError,
)
from prometheus_client import REGISTRY, CollectorRegistry
from redis.asyncio import Redis

from models.errors import ServiceUnavailableError
from stream_app.kafka.admin import ensure_topics, list_partitions
from stream_app.kafka.clients import create_admin_client, open_client
from stream_app.kafka.consumer import InputConsumer, create_group_client
from stream_app.kafka.faust_adapter import GroupConsumer
from stream_app.kafka.internal_topics import (
    describe_changelog_topic,
    describe_control_topic,
    ensure_internal_topic,
    verify_access,
)
from stream_app.kafka.log_reader import open_log_reader
from stream_app.kafka.producer_pool import ProducerPool
from stream_app.observability.health import HealthMonitor
from stream_app.observability.http_server import serve_http
from stream_app.observability.mapping_monitor import MappingMonitor
from stream_app.observability.metrics import HealthMetrics, TrafficMetrics
from stream_app.observability.supervisor import TaskSupervisor
from stream_app.pipeline.committer import BatchCommitter
from stream_app.pipeline.deletion import DeletionRequestLog
from stream_app.pipeline.deserializer import RecordDeserializer
from stream_app.pipeline.expiration import ExpirationScanner
from stream_app.pipeline.in_flight import InFlightCommit
from stream_app.pipeline.model_manager import ModelManager
from stream_app.pipeline.partition import PartitionContext
from stream_app.pipeline.processor import BatchProcessor
from stream_app.pipeline.recovery import RecoveryManager
from stream_app.pipeline.serializer import EventSerializer
from stream_app.pipeline.synchronization import StateSynchronizer
from stream_app.settings import Settings
from stream_app.state.changelog_reader import ChangelogReader
from stream_app.state.connection import open_redis
from stream_app.state.keys import build_partition_keys, build_placement_key
from stream_app.state.placement import PlacementIndex
from stream_app.state.store import RedisStateStore
from stream_app.worker.loop import RETRY_BACKOFF_SECONDS, PollLoop
from stream_app.worker.maintenance import MaintenanceScheduler

CLOSE_TIMEOUT_SECONDS = 5.0
RETRIABLE_STARTUP_ERRORS = (ServiceUnavailableError, KafkaConnectionError, NodeNotReadyError, RequestTimedOutError)


class WorkerBootstrap:
    """Owns the worker's connections and background tasks. The constructor loads the mapping but opens no connection."""

    def __init__(self, settings: Settings, metrics_registry: CollectorRegistry = REGISTRY) -> None:
        self._settings = settings
        self._deserializer = RecordDeserializer(settings)
        self._metrics_registry = metrics_registry
        self._traffic_metrics = TrafficMetrics(metrics_registry)
        self._health = HealthMonitor(settings.stuck_seconds, HealthMetrics(metrics_registry))
        self._supervisor = TaskSupervisor(metrics_registry)
        self._resources = AsyncExitStack()

    async def start(self, group_consumer: GroupConsumer) -> PollLoop:
        """Start the HTTP server, load the models, and connect. Retry while Kafka or Redis is unavailable."""
        settings = self._settings
        if settings.http_port:
            await self._resources.enter_async_context(
                serve_http(settings.http_host, settings.http_port, self._health, self._metrics_registry)
            )
        model_manager = ModelManager(settings, self._metrics_registry)
        await model_manager.apply_routing()
        while True:
            try:
                async with AsyncExitStack() as attempt_resources:
                    poll_loop = await self._build_poll_loop(group_consumer, model_manager, attempt_resources)
                    await self._resources.enter_async_context(attempt_resources.pop_all())
            except RETRIABLE_STARTUP_ERRORS as error:
                self._health.record_failure(error)
                await asyncio.sleep(RETRY_BACKOFF_SECONDS)
            else:
                create_client = partial(create_group_client, settings)
                group_consumer.configure_membership(settings.read_topics, poll_loop, create_client)
                return poll_loop

    async def close(self) -> None:
        """Cancel the background tasks and close all connections."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._resources.aclose(), CLOSE_TIMEOUT_SECONDS)

    async def _build_poll_loop(
        self, group_consumer: GroupConsumer, model_manager: ModelManager, resources: AsyncExitStack
    ) -> PollLoop:
        """Connect and construct the components. Register everything that needs cleanup in `resources`."""
        settings = self._settings
        redis = await resources.enter_async_context(open_redis(settings))
        admin = await resources.enter_async_context(open_client(create_admin_client(settings), settings))
        await ensure_topics(admin, [settings.input_topic, *settings.written_topics], settings.partitions)
        await _prepare_internal_topics(settings, admin)
        committed_reader = await resources.enter_async_context(open_log_reader(settings, "read_committed"))
        uncommitted_reader = await resources.enter_async_context(open_log_reader(settings, "read_uncommitted"))

        consumer = InputConsumer(settings, group_consumer, admin, model_manager.get_current_model_count)
        producers = ProducerPool(settings, admin)
        deletion_log = DeletionRequestLog(settings, admin, uncommitted_reader)
        placements = PlacementIndex(redis, build_placement_key(settings.group, settings.keyed_topic))
        serializer = EventSerializer(settings, producers.get_max_message_bytes)
        committer = BatchCommitter(consumer, producers, placements)
        in_flight = InFlightCommit()
        processor = BatchProcessor(
            settings,
            placements=placements,
            deserializer=self._deserializer,
            serializer=serializer,
            model_manager=model_manager,
            deletion_log=deletion_log,
        )
        recovery = RecoveryManager(
            settings,
            redis=redis,
            admin=admin,
            consumer=consumer,
            producers=producers,
            committer=committer,
            synchronizer=StateSynchronizer(
                settings,
                reader=ChangelogReader(committed_reader),
                producers=producers,
                placements=placements,
                on_progress=self._health.record_recovery_progress,
            ),
            deletion_log=deletion_log,
        )
        maintenance = MaintenanceScheduler(
            committer=committer,
            in_flight=in_flight,
            expiration=ExpirationScanner(
                settings, redis=redis, consumer=consumer, uncommitted_reader=uncommitted_reader, serializer=serializer
            ),
            deletion_log=deletion_log,
            producers=producers,
            placements=placements,
        )

        # Cleanup runs in reverse order, so the tasks are cancelled before their connections close.
        resources.push_async_callback(producers.close)
        resources.callback(self._supervisor.start_task("registry", model_manager.poll_registry).cancel)
        resources.callback(self._supervisor.start_task("lag", partial(self._health.monitor_lag, consumer)).cancel)
        resources.callback(maintenance.cancel)
        resources.callback(in_flight.cancel)

        return PollLoop(
            create_partitions=partial(_create_partitions, settings, redis),
            consumer=consumer,
            processor=processor,
            committer=committer,
            in_flight=in_flight,
            recovery=recovery,
            maintenance=maintenance,
            health=self._health,
            metrics=self._traffic_metrics,
            mapping_monitor=MappingMonitor(settings.mapping),
        )


async def _prepare_internal_topics(settings: Settings, admin: AIOKafkaAdminClient) -> None:
    """Create the changelog topic and the control topic, and verify the worker's access to them."""
    try:
        changelog = describe_changelog_topic(settings, len(await list_partitions(admin, settings.keyed_topic)))
        for topic in (changelog, describe_control_topic(settings)):
            await ensure_internal_topic(admin, topic)
            await verify_access(settings, topic)
    except (UnknownTopicOrPartitionError, LeaderNotAvailableError) as error:
        raise ServiceUnavailableError(f"Kafka has not finished creating a topic: {error}") from None


def _create_partitions(settings: Settings, redis: Redis, assignment: list[TopicPartition]) -> list[PartitionContext]:
    """Create a context for each partition of `assignment`, dividing the state cache equally."""
    cache_size = settings.cache_conversations // max(1, len(assignment))
    partitions = []
    for topic_partition in assignment:
        keys = build_partition_keys(settings.group, topic_partition.topic, topic_partition.partition)
        partitions.append(PartitionContext(topic_partition, RedisStateStore(redis, keys, cache_size)))
    return partitions
