"""The processing of one batch, and the recovery of partitions.

Input: fetched Kafka records. Output: state in Redis, events in Kafka, and committed offsets.

A batch passes through `deserializer`, `key_validation`, `processor`, `serializer` and `committer`, in that order.
After an assignment or any failure, `recovery` resumes each partition from Redis, the changelog and the group's commit.
"""
