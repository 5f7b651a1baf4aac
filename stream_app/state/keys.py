"""Every Redis key and scan pattern. These names are a stored format."""

from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

METADATA_PREFIX = b"\xff"  # of hash fields and record keys; not UTF-8, so no conversation ID starts with it
ALL_STATES_PATTERN = "turnstream:{*}:states"  # the `states` hash of every group, topic and partition


class PartitionKeys(NamedTuple):
    """The keys of one input partition, in the order of `KEYS` in the Lua scripts. They share a Cluster hash slot."""

    states: str  # hash: conversation ID -> serialized state; also the fencing token, checkpoint and outbox
    open: str  # sorted set: open conversation ID -> time of its last update (ms)
    closed: str  # sorted set: closed conversation ID -> time of its last update (ms)
    origins: str  # sorted set: open conversation ID -> offset of its first record


def _build_partition_prefix(group: str, topic: str, partition: int | str) -> str:
    return f"turnstream:{{{group}:{topic}:{partition}}}"


def build_partition_keys(group: str, topic: str, partition: int) -> PartitionKeys:
    """Return the keys that hold one partition's state."""
    prefix = _build_partition_prefix(group, topic, partition)
    return PartitionKeys(
        states=f"{prefix}:states", open=f"{prefix}:open", closed=f"{prefix}:closed", origins=f"{prefix}:origins"
    )


def build_partition_count_key(group: str, topic: str) -> str:
    """Return the key that holds the partition count of `topic` at the last recovery."""
    return f"{_build_partition_prefix(group, topic, 0)}:partitions"


def build_placement_key(group: str, topic: str) -> str:
    """Return the key of the placement index."""
    return f"{_build_partition_prefix(group, topic, 'all')}:owners"


def build_placement_field(conversation_id: str) -> str:
    """Return the field of the placement index that holds the conversation's partition."""
    return xxh3_128_hexdigest(conversation_id.encode())


def build_forwarded_time_key(group: str, topic: str, partition: int) -> str:
    """Return the key that holds the time (ms) up to which an input partition has been rekeyed."""
    return f"{_build_partition_prefix(group, topic, partition)}:forwarded"


def build_resent_key(group: str) -> str:
    """Return the key of the set of resent dead letters in release 0.2, which `dead-letters resend` migrates."""
    return f"turnstream:resent:{group}"


def build_topic_pattern(group: str, topic: str) -> str:
    """Return the scan pattern that matches all keys of `group` for `topic`."""
    return f"turnstream:{{{group}:{topic}:*"


def build_group_pattern(group: str) -> str:
    """Return the scan pattern that matches the partition keys and partition counts of `group`."""
    return f"turnstream:{{{group}:*"
