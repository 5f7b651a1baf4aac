"""The worker's log format and levels. The log never contains utterance text."""

import logging
import os
import time
import traceback
from datetime import UTC, datetime
from typing import Literal

import orjson

MIN_REPEAT_INTERVAL_SECONDS = 10
STDERR_DESCRIPTOR = 2


class RateLimitFilter(logging.Filter):
    """Limits each aiokafka log statement, which otherwise repeats many times a second during an outage."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        """Return whether to emit `record`."""
        if not record.name.startswith("aiokafka"):
            return True
        call_site = (record.pathname, record.lineno)
        now = time.monotonic()
        logged_at = self._logged_at.get(call_site)
        if logged_at is not None and now - logged_at < MIN_REPEAT_INTERVAL_SECONDS:
            return False
        self._logged_at[call_site] = now
        return True


class LogFormatter(logging.Formatter):
    """Formats records as JSON Lines or text. It omits exception messages, which may quote an input record."""

    def __init__(self, log_format: Literal["json", "text"]) -> None:
        super().__init__()
        self._log_format = log_format

    def format(self, record: logging.LogRecord) -> str:
        """Return the log entry for `record`."""
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        error = record.exc_info[1] if record.exc_info else None
        if error:
            fields["traceback"] = "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
        if self._log_format == "json":
            # orjson rejects lone surrogates.
            return orjson.dumps({key: text.encode(errors="replace").decode() for key, text in fields.items()}).decode()
        return f"{fields['time']} {fields['level']:8}{fields['message']}\n{fields.get('traceback', '')}".rstrip()


def configure_logging(log_format: Literal["json", "text"] | None) -> None:
    """Configure the handlers that Faust has installed. The default format is text on a terminal and JSON elsewhere."""
    if log_format is None:
        log_format = "text" if os.isatty(STDERR_DESCRIPTOR) else "json"
    logging.getLogger("stream_app").setLevel(logging.INFO)
    root_logger = logging.getLogger()
    root_logger.setLevel(max((handler.level for handler in root_logger.handlers), default=logging.WARNING))
    logging.getLogger("aiokafka").setLevel(max(root_logger.level, logging.INFO))  # DEBUG logs whole records
    for handler in root_logger.handlers:
        handler.setLevel(logging.NOTSET)  # Faust sets its level on the handlers, which would drop our INFO lines
        handler.addFilter(RateLimitFilter())
        handler.setFormatter(LogFormatter(log_format))
