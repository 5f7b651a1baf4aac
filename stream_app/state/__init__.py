"""Partition state in Redis.

Input: one `StateUpdate` per batch and partition. Output: serialized conversation states, the checkpoint and the outbox.
"""
