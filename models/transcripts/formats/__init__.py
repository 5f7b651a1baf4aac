"""One reader per file format.

Input: an open, decompressed file.
Output: `SourceRecord`s in file order. An invalid record sets `error`; an unreadable file raises `TurnstreamError`.
"""
