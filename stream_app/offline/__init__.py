"""Labelling without Kafka or Redis.

Input: records, data frames or transcript files.
Output: labels, as dicts, data frame columns, JSON Lines, CSV, Parquet or a text table.
"""
