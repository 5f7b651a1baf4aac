"""Parsing of fetched record batches in bounded memory.

aiokafka decompresses a batch in one allocation, which can be thousands of times its size, and raises on a header name
that is not UTF-8. Its compiled parser still reads every batch that has neither property.
"""

import struct
import zlib
from collections.abc import Buffer, Iterator
from compression import zstd
from contextlib import suppress
from typing import Any

import cramjam
from aiokafka.codec import snappy_decode
from aiokafka.errors import CorruptRecordException, UnsupportedCodecError
from aiokafka.record.default_records import DefaultRecord, DefaultRecordBase, DefaultRecordBatch
from aiokafka.record.legacy_records import LegacyRecordBatch
from aiokafka.record.util import decode_varint

MAX_BUFFER_BYTES = 4 << 20  # a larger batch is parsed incrementally, and a larger record is truncated
TRUNCATED_HEADER = ("turnstream-truncated", b"1")  # replaces the headers of a truncated record

_CHUNK_BYTES = 1 << 16
_MAX_VARINT_BYTES = 10
_BATCH_PREFIX = struct.Struct(">8xi")  # the base offset, then the length of the rest of the batch
_BATCH_HEADER_BYTES = DefaultRecordBase.HEADER_STRUCT.size
_MAGIC_INDEX = 16
_CODEC_INDEX = DefaultRecordBase.ATTRIBUTES_OFFSET + 1  # the low byte of the attributes
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS
_LZ4_BLOCK_CHECKSUM_FLAG = 0x10
_LZ4_CONTENT_SIZE_FLAG = 0x08
_LZ4_UNCOMPRESSED_FLAG = 1 << 31


class RecordBatchReader:
    """Splits one partition's fetched `data` into batches. It has the interface of aiokafka's `MemoryRecords`."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._start = 0  # of the current batch
        self._stop = 0
        self._is_retry = False

    def size_in_bytes(self) -> int:
        """Return the size of the fetched data."""
        return len(self._data)

    def has_next(self) -> bool:
        """Return whether a complete batch remains. The broker may truncate the last one."""
        return self._stop + _BATCH_PREFIX.size <= len(self._data) and self._find_next_stop() <= len(self._data)

    def next_batch(self) -> Any:
        """Return the next batch, which is an iterable of records."""
        self._start = self._stop
        self._stop = self._find_next_stop()
        data = self._data[self._start : self._stop]
        if data[_MAGIC_INDEX] < 2:
            return LegacyRecordBatch(data, data[_MAGIC_INDEX])
        if self._is_retry:
            self._is_retry = False
            return _IncrementalBatch(data, max_compiled_bytes=0)
        if data[_CODEC_INDEX] & DefaultRecordBase.CODEC_MASK:
            return _IncrementalBatch(data, max_compiled_bytes=MAX_BUFFER_BYTES)
        return DefaultRecordBatch(data)

    def retry_batch(self) -> None:
        """Make `next_batch` return the current batch again, with a parser that accepts any header name."""
        self._stop = self._start
        self._is_retry = True

    def _find_next_stop(self) -> int:
        length: int = _BATCH_PREFIX.unpack_from(self._data, self._stop)[0]
        return self._stop + _BATCH_PREFIX.size + length


class _ChunkBuffer:
    """The unread prefix, `data`, of a stream of chunks."""

    def __init__(self, chunks: Iterator[Buffer]) -> None:
        self.data = bytearray()
        self._chunks = chunks

    def fill(self, byte_count: int) -> bool:
        """Extend `data` to at least `byte_count` bytes. Return False if the stream ends first."""
        while len(self.data) < byte_count:
            chunk = next(self._chunks, None)
            if chunk is None:
                return False
            self.data += chunk
        return True

    def read(self, byte_count: int) -> bytearray:
        """Remove and return the next `byte_count` bytes."""
        if not self.fill(byte_count):
            raise CorruptRecordException("a record extends past the end of its batch")
        result = self.data[:byte_count]
        del self.data[:byte_count]
        return result

    def skip(self, byte_count: int) -> None:
        """Discard the next `byte_count` bytes."""
        while byte_count:
            byte_count -= len(self.read(min(byte_count, _CHUNK_BYTES)))


class _IncrementalBatch:
    """A `DefaultRecordBatch` that is parsed in Python if its records total `max_compiled_bytes` or more."""

    def __init__(self, data: bytes, max_compiled_bytes: int) -> None:
        self._data = data
        self._batch = DefaultRecordBatch(data)
        self._max_compiled_bytes = max_compiled_bytes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[DefaultRecord]:
        buffer = _ChunkBuffer(_decompress_chunks(self._batch.compression_type, self._data[_BATCH_HEADER_BYTES:]))
        if buffer.fill(self._max_compiled_bytes):
            return self._parse_records(buffer)
        header = bytearray(self._data[:_BATCH_HEADER_BYTES])
        header[_CODEC_INDEX] &= ~DefaultRecordBase.CODEC_MASK
        return iter(DefaultRecordBatch(b"".join([header, buffer.data])))

    def _parse_records(self, buffer: _ChunkBuffer) -> Iterator[DefaultRecord]:
        record_count = int.from_bytes(self._data[_BATCH_HEADER_BYTES - 4 : _BATCH_HEADER_BYTES])  # the last field
        for _ in range(record_count):
            if not buffer.fill(_MAX_VARINT_BYTES) and not buffer.data:
                raise CorruptRecordException(f"a batch has fewer than the {record_count} records that it declares")
            length, prefix_length = decode_varint(buffer.data, 0)
            buffer.skip(prefix_length)
            body = buffer.read(min(length, MAX_BUFFER_BYTES))
            buffer.skip(length - len(body))
            yield self._parse_record(body, is_truncated=len(body) < length)

    def _parse_record(self, body: bytearray, *, is_truncated: bool) -> DefaultRecord:
        batch = self._batch
        timestamp_delta, position = decode_varint(body, 1)  # after the unused attributes byte
        offset_delta, position = decode_varint(body, position)
        key, position = _parse_field(body, position)
        value: bytes | None = b""  # if the key fills a truncated body
        if not is_truncated or position + _MAX_VARINT_BYTES <= len(body):
            value, position = _parse_field(body, position)
        is_append_time = batch.timestamp_type == DefaultRecordBase.LOG_APPEND_TIME
        timestamp = batch.max_timestamp if is_append_time else batch.first_timestamp + timestamp_delta
        headers: list[tuple[str, bytes | None]] = [TRUNCATED_HEADER] if is_truncated else _parse_headers(body, position)
        return DefaultRecord(batch.base_offset + offset_delta, timestamp, batch.timestamp_type, key, value, headers)


def _parse_field(body: bytearray, position: int) -> tuple[bytes | None, int]:
    """Return the nullable byte string at `position`, as far as `body` contains it, and the position after it."""
    length, position = decode_varint(body, position)
    if length < 0:
        return None, position
    return bytes(body[position : position + length]), position + length


def _parse_headers(body: bytearray, position: int) -> list[tuple[str, bytes | None]]:
    headers = []
    header_count, position = decode_varint(body, position)
    for _ in range(header_count):
        name, position = _parse_field(body, position)
        value, position = _parse_field(body, position)
        headers.append(((name or b"").decode(errors="replace"), value))  # as the Java client decodes it
    return headers


def _decompress_chunks(codec: int, payload: bytes) -> Iterator[Buffer]:
    match codec:
        case DefaultRecordBase.CODEC_NONE:
            return iter([payload])
        case DefaultRecordBase.CODEC_GZIP:
            return _decompress_gzip_members(payload)
        case DefaultRecordBase.CODEC_SNAPPY:
            return iter([snappy_decode(payload)])  # Snappy's compression ratio is at most 22
        case DefaultRecordBase.CODEC_LZ4:
            return _decompress_lz4_blocks(payload)
        case DefaultRecordBase.CODEC_ZSTD:
            return _decompress_zstd_frames(payload)
    raise UnsupportedCodecError(f"unknown compression codec {codec}")


def _decompress_gzip_members(payload: bytes) -> Iterator[Buffer]:
    # The broker ignores invalid bytes after a member. If records are missing instead, the parser raises.
    with suppress(zlib.error):
        while payload:
            decompressor = zlib.decompressobj(_GZIP_WINDOW_BITS)
            while not decompressor.eof and (chunk := decompressor.decompress(payload, _CHUNK_BYTES)):
                yield chunk
                payload = decompressor.unconsumed_tail
            payload = decompressor.unused_data


def _decompress_zstd_frames(payload: bytes) -> Iterator[Buffer]:
    while payload:
        decompressor = zstd.ZstdDecompressor()  # a `ZstdFile` costs several times as much for a small batch
        yield decompressor.decompress(payload, _CHUNK_BYTES)
        while not (decompressor.eof or decompressor.needs_input):
            yield decompressor.decompress(b"", _CHUNK_BYTES)
        payload = decompressor.unused_data


def _decompress_lz4_blocks(frame: bytes) -> Iterator[Buffer]:
    """Yield each block of an LZ4 frame. Kafka accepts only frames whose blocks are independent."""
    flags = frame[4]
    output = bytearray(1 << (8 + 2 * (frame[5] >> 4)))  # the frame's maximum block size
    position = 15 if flags & _LZ4_CONTENT_SIZE_FLAG else 7
    checksum_bytes = 4 if flags & _LZ4_BLOCK_CHECKSUM_FLAG else 0
    while block_header := int.from_bytes(frame[position : position + 4], "little"):
        block = frame[position + 4 : position + 4 + (block_header & ~_LZ4_UNCOMPRESSED_FLAG)]
        position += 4 + len(block) + checksum_bytes
        if block_header & _LZ4_UNCOMPRESSED_FLAG:
            yield block
        else:
            yield output[: cramjam.lz4.decompress_block_into(block, output, len(output))]
