"""Parsing of the timestamps in exports. Ambiguous spellings are resolved once for the whole input."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal

import regex

from models.records.utterance import Timestamp

type DateOrder = Literal["day-first", "month-first"]

YEARS = range(1990, 2100)  # any other year is a placeholder, or an offset into a recording
_EPOCH_UNITS_PER_SECOND = (1, 10**3, 10**6, 10**9)
_MIN_EPOCH_SECONDS = datetime(YEARS.start, 1, 1, tzinfo=UTC).timestamp()
_MAX_EPOCH_SECONDS = datetime(YEARS.stop, 1, 1, tzinfo=UTC).timestamp()
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_MIN_SERIAL_DAYS = 36_526  # 2000-01-01
_MAX_SERIAL_DAYS = 73_051  # 2100-01-01
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_NUMBER = regex.compile(r"[0-9]+(?:[.,][0-9]+)?(?:[eE]\+?[0-9]{1,2})?")
_COMPACT_DATE = regex.compile(r"((?:19|20)[0-9]{6})([0-9]{6})?")
_TIME = regex.compile(
    r"(?i)(?<![\d:])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"(?:\s?(?P<meridiem>[ap])\.?\s?m\b\.?)?"
    r"(?:\s?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?(?!\d))?)?"
)
_YEAR_FIRST_DATE = regex.compile(r"(?<!\d)(\d{4})(?:[-/.年년] ?)(\d\d?)(?:[-/.月월] ?)(\d\d?)(?!\d)")
_YEAR_LAST_DATE = regex.compile(r"(?<!\d)(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d)")
_DAY = r"(?<!\d)(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = rf"(?<!\p{{L}})(?P<month>{'|'.join(_MONTHS)})\p{{L}}*"
_NAMED_MONTH_DATE = regex.compile(
    rf"(?i){_DAY}[-/. ]*{_MONTH}[-/., ]*(?P<year>\d{{4}}|\d\d)(?!\d)"
    rf"|{_MONTH}[-/. ]+{_DAY}[-/, ]+(?:(?-i:[A-Z]{{3,4}}) )?(?P<year>\d{{4}})(?!\d)"  # as `date` prints it
)


@dataclass(frozen=True, kw_only=True)
class TimestampParser:
    """Converts timestamps to naive local times.

    Attributes:
        time_zone: The zone to which epoch times and times with an offset are converted. If None, epoch times are in
            UTC and the others stay as written.
        date_order: The order of a date such as 04/01/2027.
        is_order_assumed: Whether the input has such dates and both orders fit all of them.
        has_serial_dates: Whether small numbers are a spreadsheet's day counts, and not offsets into a recording.
    """

    time_zone: tzinfo | None = None
    date_order: DateOrder = "day-first"
    is_order_assumed: bool = False
    has_serial_dates: bool = False

    def parse_timestamp(self, value: Timestamp) -> datetime | None:
        """Return the local time of `value`, or None if it has no date in `YEARS`."""
        parsed = self._parse_value(value)
        if parsed and parsed.tzinfo and self.time_zone:
            parsed = parsed.astimezone(self.time_zone)
        return parsed and parsed.replace(tzinfo=None)

    def compute_minutes(self, start: Timestamp, end: Timestamp) -> float | None:
        """Return the minutes from `start` to `end`, or None unless both have dates and are in order."""
        started_at = self._parse_value(start)
        ended_at = self._parse_value(end)
        if not started_at or not ended_at or (started_at.tzinfo is None) != (ended_at.tzinfo is None):
            return None
        return (ended_at - started_at) / timedelta(minutes=1) if ended_at >= started_at else None

    def _parse_value(self, value: Timestamp) -> datetime | None:
        try:
            parsed = None if value is None else self._parse_text(str(value).strip())
        except ValueError:
            return None
        return parsed if parsed and parsed.year in YEARS else None

    def _parse_text(self, text: str) -> datetime | None:
        compact = _COMPACT_DATE.fullmatch(text)
        if compact:
            return datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
        number = _parse_number(text)
        if number is not None:
            return self._convert_number(number)
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return self._parse_written_date(text)

    def _convert_number(self, number: float) -> datetime | None:
        if self.has_serial_dates and _is_serial_date(number):
            return _SPREADSHEET_EPOCH + timedelta(days=number)
        for units_per_second in _EPOCH_UNITS_PER_SECOND:
            if _MIN_EPOCH_SECONDS <= number / units_per_second < _MAX_EPOCH_SECONDS:
                return datetime.fromtimestamp(number / units_per_second, UTC)
        return None

    def _parse_written_date(self, text: str) -> datetime | None:
        time_match = _TIME.search(text)
        date_text = text.replace(time_match[0], " ") if time_match else text
        midnight = self._parse_date(date_text)
        return _apply_time(midnight, time_match) if midnight and time_match else midnight

    def _parse_date(self, text: str) -> datetime | None:
        if match := _YEAR_FIRST_DATE.search(text):
            year, month, day = map(int, match.groups())
            return datetime(year, month, day)
        if match := _YEAR_LAST_DATE.search(text):
            first, second, year = map(int, match.groups())
            if self.date_order == "day-first":
                return datetime(_expand_year(year), second, first)
            return datetime(_expand_year(year), first, second)
        if match := _NAMED_MONTH_DATE.search(text):
            month = _MONTHS.index(match["month"].casefold()) + 1
            return datetime(_expand_year(int(match["year"])), month, int(match["day"]))
        return None


def infer_parser(
    values: Sequence[Timestamp], time_zone: tzinfo | None = None, date_order: DateOrder | None = None
) -> TimestampParser:
    """Return the parser for an input whose conversations start at `values`. Infer `date_order` if it is None."""
    texts = [str(value).strip() for value in values if value is not None]
    serial_count = sum(1 for text in texts if _is_serial_date(_parse_number(text) or 0))
    has_serial_dates = serial_count > len(texts) / 2
    ambiguous_texts = [text for text in texts if _YEAR_LAST_DATE.search(text) and not _YEAR_FIRST_DATE.search(text)]
    is_order_assumed = False
    if date_order is None and ambiguous_texts:
        date_order, is_order_assumed = _infer_date_order(ambiguous_texts)
    return TimestampParser(
        time_zone=time_zone,
        date_order=date_order or "day-first",
        is_order_assumed=is_order_assumed,
        has_serial_dates=has_serial_dates,
    )


def _infer_date_order(texts: list[str]) -> tuple[DateOrder, bool]:
    """Return the order that parses the most `texts`, then the one with the shorter span, and whether both fit."""
    is_us_style = regex.search(r"(?i)/.*\d\s?[ap]m\b", texts[0])
    orders: list[DateOrder] = ["month-first", "day-first"] if is_us_style else ["day-first", "month-first"]
    times_by_order = {
        order: list(filter(None, map(TimestampParser(date_order=order).parse_timestamp, texts))) for order in orders
    }
    max_count = max(map(len, times_by_order.values()))
    orders = [order for order in orders if len(times_by_order[order]) == max_count]
    if len(orders) == 1 or not max_count:
        return orders[0], False
    return min(orders, key=lambda order: (max(times_by_order[order]) - min(times_by_order[order])).days), True


def _parse_number(text: str) -> float | None:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _is_serial_date(number: float) -> bool:
    return _MIN_SERIAL_DAYS <= number < _MAX_SERIAL_DAYS


def _expand_year(year: int) -> int:
    if year >= 100:
        return year
    return year + (1900 if year >= 69 else 2000)  # as POSIX's strptime does


def _apply_time(midnight: datetime, match: regex.Match[str]) -> datetime:
    hour = int(match["hour"])
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"] in "pP" else 0)
    time_zone = UTC if match["utc"] else None
    if match["sign"]:
        offset = timedelta(hours=int(match["offset_hours"]), minutes=int(match["offset_minutes"] or 0))
        time_zone = timezone(offset if match["sign"] == "+" else -offset)
    return midnight.replace(hour=hour, minute=int(match["minute"]), second=int(match["second"] or 0), tzinfo=time_zone)
