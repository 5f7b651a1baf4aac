"""Topics, topic configuration and group membership. All raw Kafka protocol requests and responses are here."""

from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest

from models.errors import TurnstreamError
from stream_app.kafka.clients import DEFAULT_MAX_MESSAGE_BYTES, build_connection_options
from stream_app.settings import Settings

_BROKER_DEFAULT_REPLICATION = -1
_NONEXISTENT_PARTITION = 2**31 - 1


async def ensure_topics(
    admin: AIOKafkaAdminClient,
    topics: Iterable[str],
    partition_count: int,
    config: Mapping[str, str] | None = None,
    remedy: str = "create it, or grant access to it",
) -> None:
    """Create the missing `topics` with the broker's default replication factor. `remedy` ends the error message."""
    missing_topics = {topic for topic in topics if not await topic_exists(admin, topic)}
    for topic in sorted(missing_topics):
        new_topic = NewTopic(topic, partition_count, replication_factor=1, topic_configs=dict(config or {}))
        new_topic.replication_factor = _BROKER_DEFAULT_REPLICATION  # the constructor rejects this value
        [(_, error_code, *_)] = (await admin.create_topics([new_topic])).topic_errors
        error_type = errors.for_code(error_code)
        if error_type not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise TurnstreamError(f"cannot describe or create topic {topic} ({error_type.__name__}); {remedy}")


async def get_topic_error(admin: AIOKafkaAdminClient, topic: str) -> type[errors.BrokerResponseError]:
    """Return the error type in the metadata of `topic`, which is `NoError` if it exists and can be described."""
    # aiokafka's public methods either auto-create the topic or list every topic of the cluster.
    response = await admin._send_request(MetadataRequest([topic], allow_auto_topic_creation=False))
    [(error_code, *_)] = response.topics
    error_type: type[errors.BrokerResponseError] = errors.for_code(error_code)
    return error_type


async def topic_exists(admin: AIOKafkaAdminClient, topic: str) -> bool:
    """Return whether `topic` exists and the client is authorized to describe it."""
    error_type = await get_topic_error(admin, topic)
    return error_type not in (errors.UnknownTopicOrPartitionError, errors.TopicAuthorizationFailedError)


async def get_topic_config(
    admin: AIOKafkaAdminClient, topics: Iterable[str], config_name: str
) -> dict[str, str | None]:
    """Return each topic's value of `config_name`, or None if its configuration cannot be described."""
    resources = [ConfigResource(ConfigResourceType.TOPIC, topic, {config_name: None}) for topic in set(topics)]
    values: dict[str, str | None] = {}
    for response in await admin.describe_configs(resources):
        for *_, topic, config_entries in response.resources:
            values[topic] = next((value for _, value, *_ in config_entries), None)
    return values


async def get_max_message_bytes(admin: AIOKafkaAdminClient, topics: Iterable[str]) -> int:
    """Return the size of the largest record batch that all of `topics` accept."""
    limits = await get_topic_config(admin, topics, "max.message.bytes")
    return min(int(limit or DEFAULT_MAX_MESSAGE_BYTES) for limit in limits.values())


async def list_partitions(admin: AIOKafkaAdminClient, topic: str) -> list[TopicPartition]:
    """Return the partitions of `topic` in ascending order."""
    [description] = await admin.describe_topics([topic])
    if description["error_code"]:
        raise errors.for_code(description["error_code"])(topic)
    return [TopicPartition(topic, index) for index in range(len(description["partitions"]))]


async def count_group_members(admin: AIOKafkaAdminClient, group: str) -> int:
    """Return the number of active members of the consumer group `group`."""
    [response] = await admin.describe_consumer_groups([group])
    [description] = response.to_object()["groups"]
    return len(description["members"])


async def check_write_access(settings: Settings, topics: Iterable[str]) -> dict[str, bool]:
    """Return whether the client is authorized to write to each of `topics`, without writing a record."""
    # The broker checks authorization before it checks that the partition exists.
    empty_batches = [(topic, [(_NONEXISTENT_PARTITION, b"")]) for topic in topics]
    request = ProduceRequest(transactional_id=None, required_acks=1, timeout=5000, topics=empty_batches)
    return await _check_access(settings, request)


async def check_read_access(settings: Settings, topic: str) -> bool:
    """Return whether the client is authorized to read `topic`, even if it has no records."""
    request = FetchRequest(max_wait_time=0, min_bytes=0, max_bytes=1, isolation_level=0, topics=[(topic, [(0, 0, 1)])])
    return (await _check_access(settings, request))[topic]


async def _check_access(settings: Settings, request: Any) -> dict[str, bool]:
    client = AIOKafkaClient(**build_connection_options(settings))
    try:
        await client.bootstrap()
        response = await client.send(client.get_random_node(), request)
    finally:
        await client.close()
    return {
        topic: errors.for_code(error_code) is not errors.TopicAuthorizationFailedError
        for topic, [(_, error_code, *_)] in response.topics
    }
