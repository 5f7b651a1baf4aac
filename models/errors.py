"""Errors that a user can act on. Their messages never contain utterance text or secrets."""

from typing import Any, Literal

RejectionReason = Literal[
    "not_json",
    "not_avro",
    "unknown_schema",
    "not_object",
    "wrong_type",
    "no_text",
    "no_conversation",
    "too_large",
    "no_key",
    "wrong_key",
    "no_model",
]


class TurnstreamError(Exception):
    """Base class of errors whose message states the cause and the remedy. The CLIs print it without a traceback."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle `args` and the attributes. The default calls `__init__(*args)`, which fails for some subclasses."""
        return _restore_error, (type(self), self.args), self.__dict__


def _restore_error(error_type: type[TurnstreamError], args: tuple[Any, ...]) -> TurnstreamError:
    return error_type.__new__(error_type, *args)


class ServiceUnavailableError(TurnstreamError):
    """A server is not responding. The operation can be retried."""


class UnknownVersionError(TurnstreamError):
    """The requested model version is not published in the registry."""


class InvalidRecordError(TurnstreamError, ValueError):
    """A record is not a valid utterance. `reason` is a stable, machine-readable code."""

    def __init__(self, reason: RejectionReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
