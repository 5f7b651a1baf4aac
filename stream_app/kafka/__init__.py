"""Kafka and schema registry access, with their TLS and OAuth logins.

Input: `Settings`, and the `ProducerRecord`s and offsets to write. Output: connected clients and fetched records.
"""
