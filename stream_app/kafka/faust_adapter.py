"""All use of Faust's private API. Agents pull whole fetches, and Faust never commits offsets."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol

import faust
import uvloop
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaConnectionError
from faust.cli.worker import worker as worker_command
from faust.transport.drivers import aiokafka as driver

logger = logging.getLogger(__name__)

BOOTSTRAP_RETRY_SECONDS = 1.0
CLIENT_STOP_TIMEOUT_SECONDS = 10

type Fetch = dict[TopicPartition, list[ConsumerRecord]]


class RebalanceListener(Protocol):
    """Receives consumer group rebalances. Each rebalance revokes all partitions, then assigns the new set."""

    async def on_partitions_revoked(self) -> None:
        """Stop processing all partitions. The rebalance waits for this to return."""

    def on_partitions_assigned(self, topic_partitions: Iterable[TopicPartition]) -> None:
        """Accept the complete new assignment."""


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    async def on_start(self) -> None:
        """Start the client, retrying while the broker is unavailable. Faust would crash the worker."""
        is_first_attempt = True
        while not self.should_stop:
            try:
                await super().on_start()
            except KafkaConnectionError:
                await self._consumer.stop()
                if is_first_attempt:
                    logger.warning("waiting: cannot reach Kafka to join the consumer group")
                is_first_attempt = False
                await asyncio.sleep(BOOTSTRAP_RETRY_SECONDS)
            else:
                return

    async def on_thread_stop(self) -> None:
        """Stop the client within `CLIENT_STOP_TIMEOUT_SECONDS`. Leaving the group needs a responsive broker."""
        try:
            await asyncio.wait_for(super().on_thread_stop(), CLIENT_STOP_TIMEOUT_SECONDS)
        except TimeoutError:
            logger.warning("the Kafka consumer did not close within %d seconds", CLIENT_STOP_TIMEOUT_SECONDS)

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> AIOKafkaConsumer:
        return self.consumer.create_client()


class GroupConsumer(driver.Consumer):
    """Faust's consumer group member, without per-record acknowledgements or table recovery."""

    def configure_membership(
        self, topics: list[str], listener: RebalanceListener, create_client: Callable[[], AIOKafkaConsumer]
    ) -> None:
        """Set the subscription, the rebalance listener and the client factory. Call before Faust starts the service."""
        self._input_topics = topics
        self._listener = listener
        self.create_client = create_client

    async def call_client[T](self, operation: Callable[[AIOKafkaConsumer], Awaitable[T]]) -> T:
        """Run `operation` on the aiokafka consumer's thread, which keeps sending heartbeats during inference."""

        async def run_operation() -> T:
            return await operation(self._thread._ensure_consumer())

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run_operation(), self._thread.thread_loop))

    async def on_started(self) -> None:
        """Join the consumer group."""
        await self.subscribe(self._input_topics)

    async def on_partitions_revoked(self, revoked: set[Any]) -> None:
        """Notify the listener."""
        await self._listener.on_partitions_revoked()

    async def on_partitions_assigned(self, assigned: set[Any], generation_id: int = 0) -> None:
        """Notify the listener, and end Faust's rebalance without table recovery."""
        self._listener.on_partitions_assigned(TopicPartition(*partition) for partition in assigned)
        self.app.on_rebalance_return()
        self.app.on_rebalance_end()

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        """Disable Faust's offset commits, which can include records whose output was not delivered."""
        return False

    async def verify_all_partitions_active(self) -> None:
        """Disable Faust's stall detection, which depends on per-record acknowledgements."""

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, thread_loop=uvloop.new_event_loop(), beacon=self.beacon)


class FetchChannel(faust.Channel):
    """A channel that polls only when its agent iterates, so that no records queue behind a blocked agent."""

    app: FetchingApp

    async def __anext__(self) -> Fetch:
        """Return the next fetch, which may be empty."""
        return await self.app.poll_records()


class _QuietWorker(faust.Worker):
    def __init__(self, *services: Any, **options: Any) -> None:
        super().__init__(*services, **options | {"quiet": True})
        self.spinner = None


class FetchingApp(faust.App):
    """A Faust app that runs only a `GroupConsumer` and its agents. Subclasses implement `poll_records`."""

    def __init__(self, name: str, brokers: list[str]) -> None:
        asyncio.set_event_loop(uvloop.new_event_loop())
        # `env={}` prevents Faust's own environment variables from overriding these arguments.
        super().__init__(name, broker=[f"kafka://{address}" for address in brokers], env={}, Worker=_QuietWorker)
        worker_command.on_worker_created = lambda *_: None  # the banner is not valid in a JSON Lines log

    class BootStrategy(faust.App.BootStrategy):
        """Selects the services that Faust starts."""

        def server(self) -> list[Any]:
            """Omit Faust's web server, which binds all interfaces, regardless of command-line options."""
            return [self.app.consumer, self.app.agents]

    async def poll_records(self) -> Fetch:
        """Return the next fetch for `FetchChannel`."""
        raise NotImplementedError

    def _new_consumer(self) -> GroupConsumer:
        return GroupConsumer(self.transport, self.topics.on_message, None, None, loop=self.loop, beacon=self.beacon)

    def _create_directories(self) -> None:
        """Create no data directory, because the worker stores nothing on disk."""
