"""Streams of byte chunks, and the limits on their decompressed size and line length."""

import gzip
import zipfile
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase, BufferedReader, RawIOBase
from typing import Any, cast

from models.errors import TurnstreamError

type Chunks = Iterator[bytes]  # never yields an empty chunk

CHUNK_BYTES = 1 << 19
_COMPRESSED_READ_BYTES = 1 << 13
MAX_COMPRESSION_RATIO = 500
MIN_CHECKED_BYTES = 1 << 24  # smaller content is accepted at any compression ratio


class ChunkReader(RawIOBase):
    """A readable file over `chunks`."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._remainder = memoryview(b"")

    def readable(self) -> bool:
        """Return True."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Copy bytes of one chunk to `buffer`, and return their number."""
        chunk = self._remainder or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(chunk))
        buffer[:size] = chunk[:size]
        self._remainder = chunk[size:]
        return size


class _CompressedInput:
    """Counts the bytes that gzip consumes. Reads are small, so that its read-ahead does not hide the ratio."""

    def __init__(self, chunks: Chunks) -> None:
        self.byte_count = 0
        self._file = BufferedReader(ChunkReader(chunks))

    def read(self, size: int) -> bytes:
        # A header field must be read whole. A block of data must not wait for a pipe to fill it.
        data = self._file.read(size) if size < _COMPRESSED_READ_BYTES else self._file.read1(_COMPRESSED_READ_BYTES)
        self.byte_count += len(data)
        return data


def read_chunks(file: BufferedIOBase) -> Chunks:
    """Return the content of `file`. From a pipe, a chunk has the available bytes and does not wait for more."""
    return iter(partial(file.read if file.seekable() else file.read1, CHUNK_BYTES), b"")


def decompress_gzip(chunks: Chunks, path: str, *, is_pipe: bool) -> Chunks:
    """Yield the decompressed content of `chunks`."""
    compressed = _CompressedInput(chunks)
    byte_count = 0
    with gzip.open(cast(Any, compressed)) as file:
        while chunk := (file.read1 if is_pipe else file.read)(CHUNK_BYTES):
            byte_count += len(chunk)
            check_compression_ratio(path, compressed.byte_count, byte_count)
            yield chunk


def check_compression_ratio(
    path: str, compressed_bytes: int, decompressed_bytes: int, max_ratio: int = MAX_COMPRESSION_RATIO
) -> None:
    """Raise if content expands far more than a transcript does, so that a small file cannot exhaust memory or time."""
    if decompressed_bytes > max(MIN_CHECKED_BYTES, max_ratio * compressed_bytes):
        raise TurnstreamError(f"{path} decompresses to over the limit of {max_ratio} times its size")


def limit_line_length(chunks: Chunks, path: str, max_bytes: int) -> Chunks:
    """Yield `chunks`, and raise at a line of over `max_bytes`, which must exceed the size of a chunk."""
    line_bytes = 0
    for chunk in chunks:
        line_end = chunk.rfind(b"\n")
        line_end = max(line_end, chunk.rfind(b"\r", line_end + 1))
        line_bytes = len(chunk) - line_end - 1 if line_end >= 0 else line_bytes + len(chunk)
        if line_bytes > max_bytes:
            raise TurnstreamError(f"{path} has a line that is over the limit of {max_bytes} bytes")
        yield chunk


def check_compression_method(member: zipfile.ZipInfo, path: str) -> None:
    """Raise unless `member` is stored or deflated. `zipfile` does not bound the memory that other methods use."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise TurnstreamError(f"{path} uses a compression method other than Deflate; unpack it first")
