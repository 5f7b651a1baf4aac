"""Record batches that aiokafka's producer cannot build from Python values."""

from aiokafka.record.default_records import DefaultRecordBase, _DefaultRecordBatchBuilderPy

CODECS = {
    name: getattr(DefaultRecordBase, f"CODEC_{name.upper()}") for name in ("none", "gzip", "snappy", "lz4", "zstd")
}


class RawHeaderName(str):
    """A header name that is encoded as `data`, which need not be UTF-8."""

    def __new__(cls, data):
        return super().__new__(cls, data.decode("latin-1"))

    def encode(self, *_):
        return super().encode("latin-1")


def build_record_batch(records, codec="none", *, base_offset=0, timestamp_ms=1000):
    """Encode `records`, which are (key, value, headers) tuples whose timestamps increase from `timestamp_ms`."""
    builder = _DefaultRecordBatchBuilderPy(2, CODECS[codec], False, -1, -1, -1, batch_size=1 << 40)
    for index, (key, value, headers) in enumerate(records):
        builder.append(index, timestamp_ms + index, key, value, list(headers))
    return base_offset.to_bytes(8) + bytes(builder.build())[8:]
