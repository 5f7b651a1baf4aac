"""Comparison of timestamps in any locale's notation. Their values are only ordered, never converted for output."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

import regex

from models.records.utterance import Timestamp

DATE_READING_COUNT = 3  # see `Instant.seconds`
_HOUR_SECONDS = 3600
_DAY_SECONDS = 24 * _HOUR_SECONDS
_MIN_WRAPAROUND_SECONDS = 6 * _HOUR_SECONDS
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMBER = regex.compile(r"-?\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?")
_NUMERIC_DATE = regex.compile(r"(?<![\d:])(\d{1,4})[-/.年년]\s?(\d{1,2})[-/.月월]\s?(\d{1,4})[.日일]?")
_MONTH_NAME = regex.compile(rf"(?i)\b({'|'.join(_MONTHS)})\p{{L}}*")
_CLOCK = regex.compile(r"(\d{1,2})[:.](\d\d?)(?:[:.](\d\d?)(?!\d))?(?:[.,](\d+))?(?:\s?([+-]\d\d):?(\d\d)\b)?")
_MERIDIEM = regex.compile(r"(?i)(?<!\p{L})(?:(?P<am>a)|p)\.?\s?m\b\.?|(?P<am>上午|午前|오전)|下午|午後|오후")
_IRRELEVANT_TEXT = regex.compile(
    r"(?i:\b(?:mon|tue|wed|thu|fri|sat|sun)\p{L}*|\bat\b)|\b(?:[A-Z]{1,3}T|UTC|[TZ])\b|(?<=\d)(?:st|nd|rd|th)|\P{L}"
)


class Instant(NamedTuple):
    """A parsed timestamp.

    Attributes:
        seconds: Its value if a numeric date is day-first, month-first and year-first; NaN where that is no date.
        context: None for an absolute time. Otherwise the text that was not understood, such as a localized "PM", and
            the value is comparable only with one that has the same context.
    """

    seconds: tuple[float, ...]
    context: str | None = None


@lru_cache(1024)
def parse_instant(timestamp: Timestamp) -> Instant | None:
    """Return the value of `timestamp`, or None if it contains no number, date or time."""
    if not isinstance(timestamp, str):
        return None if timestamp is None else Instant((timestamp,) * DATE_READING_COUNT)
    if _NUMBER.fullmatch(timestamp):
        return Instant((float(timestamp.replace(",", ".")),) * DATE_READING_COUNT)
    with suppress(ValueError):
        value = datetime.fromisoformat(timestamp)
        return Instant((value.replace(tzinfo=value.tzinfo or UTC).timestamp(),) * DATE_READING_COUNT)
    return _parse_localized(timestamp)


def compare_instants(first: Instant, second: Instant) -> int:
    """Return 1 if `second` is later, -1 if it is earlier, and 0 if they are equal or their order is ambiguous."""
    if first.context != second.context:
        return 0
    signs = set()
    for first_seconds, second_seconds in zip(first.seconds, second.seconds, strict=True):
        difference = second_seconds - first_seconds
        may_have_wrapped = first.context is not None and _MIN_WRAPAROUND_SECONDS <= abs(difference) < _DAY_SECONDS
        if not math.isnan(difference):
            signs.add(0 if may_have_wrapped or not difference else int(math.copysign(1, difference)))
    return signs.pop() if len(signs) == 1 else 0


def _parse_localized(text: str) -> Instant | None:
    numeric_date = _NUMERIC_DATE.search(text)
    text = _remove_match(text, numeric_date)
    clock = _CLOCK.search(text)
    text = _remove_match(text, clock)
    meridiem = _MERIDIEM.search(text)
    text = _remove_match(text, meridiem)
    month_name = _MONTH_NAME.search(text)
    days = _parse_numeric_date(*numeric_date.groups()) if numeric_date else _parse_named_date(text, month_name)
    clock_seconds = _parse_clock(clock, meridiem) if clock else 0
    if days is None:
        # `1:05` may be minutes and seconds, so it is not comparable with `1:00:05`.
        return Instant((clock_seconds,) * DATE_READING_COUNT, f"{text}{clock[3] is None}") if clock else None
    unknown_text = _IRRELEVANT_TEXT.sub("", _remove_match(text, month_name))
    return Instant(tuple(day * _DAY_SECONDS + clock_seconds for day in days), unknown_text or None)


def _remove_match(text: str, match: regex.Match[str] | None) -> str:
    return f"{text[: match.start()]} {text[match.end() :]}" if match else text


def _parse_clock(clock: regex.Match[str], meridiem: regex.Match[str] | None) -> float:
    hours, minutes, seconds, fraction, offset_hours, offset_minutes = clock.groups("0")
    hour = int(hours)
    if meridiem:
        hour = hour % 12 if meridiem["am"] else hour % 12 + 12
    offset = int(offset_hours) * _HOUR_SECONDS + math.copysign(int(offset_minutes) * 60, float(offset_hours))
    return hour * _HOUR_SECONDS + int(minutes) * 60 + float(f"{seconds}.{fraction}") - offset


def _parse_numeric_date(first: str, second: str, third: str) -> tuple[float, ...]:
    if len(first) > 2:
        return (_count_days(first, second, third),) * DATE_READING_COUNT
    year_first = _count_days(first, second, third) if len(first) == len(third) == 2 else math.nan
    return _count_days(third, second, first), _count_days(third, first, second), year_first


def _parse_named_date(text: str, month_name: regex.Match[str] | None) -> tuple[float, ...] | None:
    numbers = sorted(regex.findall(r"\d+", text), key=len)
    if not month_name or len(numbers) != 2:
        return None
    day, year = numbers
    return (_count_days(year, str(_MONTHS.index(month_name[1].casefold()) + 1), day),) * DATE_READING_COUNT


def _count_days(year: str, month: str, day: str) -> float:
    try:
        return date(int(year) + (2000 if len(year) <= 2 else 0), int(month), int(day)).toordinal() - _EPOCH_ORDINAL
    except ValueError, OverflowError:
        return math.nan
