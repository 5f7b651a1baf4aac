"""The stored formats that came with the changelog. Never edit the samples; add a directory for a new format."""

import msgspec
import pytest

from stream_app.pipeline.deletion import decode_deletion_request
from stream_app.state.changelog import decode_commit
from stream_app.state.checkpoint import decode_checkpoint
from tests.support.data import REPOSITORY_ROOT
from tests.unit.stream_app.fakes import make_record

SAMPLE_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures/format-2/samples"
DECODERS = {
    "checkpoint.json": lambda data: decode_checkpoint(data, "the sample"),
    "deletion-request.json": lambda data: decode_deletion_request(data, "the sample"),
    "changelog-commit.json": lambda data: decode_commit(make_record(0, data)),
}


@pytest.mark.parametrize(("file_name", "decode"), DECODERS.items())
def test_sample_round_trips_byte_for_byte(file_name, decode):
    data = (SAMPLE_DIRECTORY / file_name).read_bytes()
    assert msgspec.json.encode(decode(data)) == data
