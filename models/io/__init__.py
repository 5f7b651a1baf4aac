"""File and text helpers that know nothing about conversations.

Input: paths, bytes and untrusted text. Output: atomically written files, decoded JSON, YAML nodes and escaped text.
"""
