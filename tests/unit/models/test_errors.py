import pickle

import pytest

from models.errors import InvalidRecordError, ServiceUnavailableError, TurnstreamError, UnknownVersionError


class OffsetError(TurnstreamError):
    """A subclass whose constructor parameters differ from its `args`."""

    def __init__(self, *, offset):
        super().__init__(f"offset {offset} is out of range")
        self.offset = offset


@pytest.mark.parametrize(
    "error",
    [
        TurnstreamError("message"),
        ServiceUnavailableError("message"),
        UnknownVersionError("message"),
        InvalidRecordError("no_text", "message"),
        OffsetError(offset=7),
    ],
    ids=lambda error: type(error).__name__,
)
def test_errors_survive_pickling(error):
    restored = pickle.loads(pickle.dumps(error))
    assert type(restored) is type(error)
    assert str(restored) == str(error)
    assert vars(restored) == vars(error)
