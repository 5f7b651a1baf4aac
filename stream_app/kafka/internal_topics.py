"""Creation and validation of the changelog topic and the control topic."""

import asyncio
import time
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions

from models.errors import TurnstreamError
from stream_app.kafka.admin import (
    check_read_access,
    check_write_access,
    ensure_topics,
    get_topic_config,
    get_topic_error,
    list_partitions,
)
from stream_app.settings import Settings

CHANGELOG_CONFIG = {
    "cleanup.policy": "compact",
    "min.compaction.lag.ms": "120000",  # time for the owner to overwrite uncommitted records; see `state/changelog.py`
    "max.compaction.lag.ms": "21600000",  # bounds how long a deleted state remains on disk
    "delete.retention.ms": "3600000",
    "segment.bytes": "67108864",  # a restore reads the whole active segment, which is never compacted
}
CONTROL_CONFIG = {"cleanup.policy": "compact"}
METADATA_TIMEOUT_SECONDS = 5
METADATA_POLL_INTERVAL_SECONDS = 0.02


class InternalTopic(NamedTuple):
    """The requirements of a topic that only turnstream uses."""

    name: str
    partition_count: int
    config: dict[str, str]
    is_written_by_worker: bool

    def format_requirements(self) -> str:
        """Return the instructions for an operator who must create the topic."""
        config = " ".join(f"--config {name}={value}" for name, value in self.config.items())
        operations = "Read and Write" if self.is_written_by_worker else "Read"
        return (
            f"run `kafka-topics.sh --create --topic {self.name} --partitions {self.partition_count} {config}` "
            f"if the topic is missing, and grant the workers {operations} on it"
        )


def describe_changelog_topic(settings: Settings, keyed_partition_count: int) -> InternalTopic:
    """Return the requirements of the changelog, which has one partition for each partition of the keyed topic."""
    return InternalTopic(settings.changelog_topic, keyed_partition_count, CHANGELOG_CONFIG, is_written_by_worker=True)


def describe_control_topic(settings: Settings) -> InternalTopic:
    """Return the requirements of the control topic."""
    return InternalTopic(settings.control_topic, 1, CONTROL_CONFIG, is_written_by_worker=False)


async def ensure_internal_topic(admin: AIOKafkaAdminClient, topic: InternalTopic) -> None:
    """Create `topic` or its missing partitions. Raise `TurnstreamError` with instructions if that is not allowed."""
    await ensure_topics(admin, [topic.name], topic.partition_count, topic.config, topic.format_requirements())
    await _wait_for_metadata(admin, topic.name)
    actual_count = len(await list_partitions(admin, topic.name))
    if actual_count >= topic.partition_count:
        return
    try:
        await admin.create_partitions({topic.name: NewPartitions(topic.partition_count)})
    except errors.InvalidPartitionsError:
        pass  # another worker has added them
    except errors.TopicAuthorizationFailedError, errors.PolicyViolationError:
        raise TurnstreamError(format_partition_error(topic, actual_count)) from None


async def _wait_for_metadata(admin: AIOKafkaAdminClient, topic_name: str) -> None:
    """Wait until a topic that was just created has reached the broker's metadata, or for `METADATA_TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + METADATA_TIMEOUT_SECONDS
    while await get_topic_error(admin, topic_name) is errors.UnknownTopicOrPartitionError:
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(METADATA_POLL_INTERVAL_SECONDS)


def format_partition_error(topic: InternalTopic, actual_count: int) -> str:
    """Return the error message for a `topic` that has too few partitions."""
    return (
        f"topic {topic.name} has {actual_count} partitions but needs {topic.partition_count}; "
        f"run `kafka-topics.sh --alter --topic {topic.name} --partitions {topic.partition_count}`"
    )


async def verify_access(settings: Settings, topic: InternalTopic) -> None:
    """Raise `TurnstreamError` with instructions if the client lacks an ACL that a worker needs on `topic`."""
    authorizations = {"Read": await check_read_access(settings, topic.name)}
    if topic.is_written_by_worker:
        authorizations["Write"] = (await check_write_access(settings, [topic.name]))[topic.name]
    if missing := [operation for operation, is_authorized in authorizations.items() if not is_authorized]:
        raise TurnstreamError(
            f"not authorized for {' or '.join(missing)} on topic {topic.name}; {topic.format_requirements()}"
        )


async def find_cleanup_policy_error(admin: AIOKafkaAdminClient, topic_name: str) -> str | None:
    """Return an error message if retention deletes the records of `topic_name`. Return None if that is unknown."""
    policy = (await get_topic_config(admin, [topic_name], "cleanup.policy"))[topic_name]
    if policy in (None, "compact"):
        return None
    return (
        f"topic {topic_name} has cleanup.policy={policy}, so retention deletes records that are still needed; "
        f"run `kafka-configs.sh --alter --topic {topic_name} --add-config cleanup.policy=compact`"
    )
