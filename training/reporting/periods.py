"""Date ranges: the report's span, its days or weeks, and the windows that it compares."""

from collections.abc import Iterable
from datetime import date, timedelta
from itertools import pairwise
from typing import Literal

import msgspec

from training.reporting.contacts import Contact

type PeriodUnit = Literal["day", "week"]

MAX_DAILY_SPAN_DAYS = 28  # a longer report is by week, unless the user chooses
BASELINE_WINDOW_COUNT = 8
MIN_OUTLIER_GAP_DAYS = 60
MAX_OUTLIER_FRACTION = 0.01


class DateRange(msgspec.Struct, frozen=True):
    """The days from `start` to `end`, inclusive."""

    start: date
    end: date

    @property
    def day_count(self) -> int:
        """The number of days."""
        return (self.end - self.start).days + 1

    def includes_contact(self, contact: Contact) -> bool:
        """Return whether `contact` started in this range."""
        return contact.started_at is not None and self.start <= contact.started_at.date() <= self.end

    def select_contacts(self, contacts: Iterable[Contact]) -> list[Contact]:
        """Return the `contacts` that started in this range."""
        return list(filter(self.includes_contact, contacts))

    def select_last_days(self, day_count: int, skipped_day_count: int = 0) -> DateRange | None:
        """Return up to `day_count` days before the last `skipped_day_count`, or None if there are none."""
        if skipped_day_count >= self.day_count:
            return None
        end = self.end - timedelta(skipped_day_count)
        return DateRange(max(self.start, end - timedelta(day_count - 1)), end)

    def split_periods(self, unit: PeriodUnit) -> list[DateRange]:
        """Split this range into days, or into weeks that start on Monday. The first and last week can be partial."""
        days = [self.start + timedelta(offset) for offset in range(self.day_count)]
        starts = [day for day in days if unit == "day" or day == self.start or day.weekday() == 0]
        return [DateRange(start, stop - timedelta(1)) for start, stop in pairwise([*starts, self.end + timedelta(1)])]


def find_span(contacts: Iterable[Contact]) -> DateRange | None:
    """Return the range of the contacts' dates, or None without any.

    A few dates far from the rest are excluded, because one mistyped year would otherwise become the latest week.
    """
    dates = sorted(contact.started_at.date() for contact in contacts if contact.started_at)
    if not dates:
        return None
    start = dates[0]
    end = dates[-1]
    for index in range(int(MAX_OUTLIER_FRACTION * len(dates))):
        if (dates[index + 1] - dates[index]).days > MIN_OUTLIER_GAP_DAYS:
            start = dates[index + 1]
        if (dates[-index - 1] - dates[-index - 2]).days > MIN_OUTLIER_GAP_DAYS:
            end = dates[-index - 2]
    return DateRange(start, end)
