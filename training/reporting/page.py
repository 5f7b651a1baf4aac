"""The report as one HTML page, with no scripts or external resources. Each CSV export is a data URL."""

import base64
import random
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import jinja2
import regex

from training.reporting import tables
from training.reporting.findings import select_examples
from training.reporting.periods import DateRange
from training.reporting.report import RATED_ACTS, Report
from training.reporting.scan import SIGNIFICANCE_LEVEL
from training.reporting.tables import Cell, ColumnKind, ContactGroups, Table

MAX_CHART_PERIODS = 53
MAX_CHARTED_REASONS = 24
TOTAL_TITLE = "All conversations"
_CELL_FORMATS: dict[ColumnKind, str] = {
    "text": "{}",
    "direction": "{}",
    "count": "{:,}",
    "number": "{:,.1f}",
    "percent": "{:.1f}%",
    "points": "{:+z.1f} pts",
}


@dataclass(frozen=True, kw_only=True)
class Trend:
    """Counts by period. The charts have the last `MAX_CHART_PERIODS`, and the table has all."""

    periods: list[DateRange]
    total_counts: list[int]
    counts_by_reason: dict[str, list[int]]
    table: Table


@dataclass(frozen=True, kw_only=True)
class Change:
    """The latest window against the one before it."""

    current: DateRange
    previous: DateRange
    current_count: int
    previous_count: int
    table: Table


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    """The tables of one field."""

    field_name: str
    table: Table
    cross_table: Table


def render_page(report: Report) -> str:
    """Return the HTML page of `report`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cell": _format_cell,
        "day": _format_day,
        "dates": _format_range,
        "csv_url": _encode_csv_url,
        "csv_name": _build_csv_name,
    }
    contacts = report.contacts
    reasons = tables.group_contacts(contacts, tables.get_reason_title)
    rng = random.Random(0)
    return environment.get_template("page.html").render(
        report=report,
        total_title=TOTAL_TITLE,
        no_topic_title=tables.NO_TOPIC_TITLE,
        significance_level=SIGNIFICANCE_LEVEL,
        no_topic_rate=100 * len(reasons.get(tables.NO_TOPIC_TITLE, ())) / len(contacts),
        act_rates={act: tables.compute_act_rate(contacts, act) for act in report.rated_acts},
        missing_acts=[act for act in RATED_ACTS if act not in report.rated_acts],
        median_turns=tables.compute_turn_percentile(contacts, 50),
        subject_table=tables.build_subject_table(report.emergence.subjects or ()),
        reason_table=tables.build_reason_table(reasons),
        change=_build_change(report),
        trend=_build_trend(report, report.span, reasons) if report.span else None,
        rate_table=tables.build_rate_table(reasons, report.rated_acts),
        length_table=tables.build_length_table(reasons),
        breakdowns=[_build_breakdown(report, field_name, reasons) for field_name in report.field_names],
        examples={reason: select_examples(rng.sample(members, len(members))) for reason, members in reasons.items()},
    )


def _build_change(report: Report) -> Change | None:
    if not report.span:
        return None
    current_range = report.span.select_last_days(report.window_days)
    previous_range = report.span.select_last_days(report.window_days, report.window_days)
    if not current_range or not previous_range:
        return None
    current = current_range.select_contacts(report.contacts)
    previous = previous_range.select_contacts(report.contacts)
    if not current or not previous:
        return None
    return Change(
        current=current_range,
        previous=previous_range,
        current_count=len(current),
        previous_count=len(previous),
        table=tables.build_change_table(current, previous),
    )


def _build_trend(report: Report, span: DateRange, reasons: ContactGroups) -> Trend:
    periods = span.split_periods(report.period_unit)
    total_counts = tables.count_by_period(report.contacts, periods)
    counts = {reason: tables.count_by_period(members, periods) for reason, members in reasons.items()}
    return Trend(
        periods=periods[-MAX_CHART_PERIODS:],
        total_counts=total_counts[-MAX_CHART_PERIODS:],
        counts_by_reason={reason: counts[reason][-MAX_CHART_PERIODS:] for reason in list(counts)[:MAX_CHARTED_REASONS]},
        table=tables.build_trend_table(periods, report.period_unit, {TOTAL_TITLE: total_counts} | counts),
    )


def _build_breakdown(report: Report, field_name: str, reasons: ContactGroups) -> Breakdown:
    groups = tables.group_by_field(report.contacts, field_name)
    return Breakdown(
        field_name=field_name,
        table=tables.build_field_table(field_name, groups, report.rated_acts),
        cross_table=tables.build_cross_table(field_name, groups, reasons),
    )


def _format_cell(value: Cell, kind: ColumnKind = "count") -> str:
    if value is None:
        return ""
    text = _CELL_FORMATS[kind].format(value)
    return text.removesuffix(".0") if kind == "number" else text


def _format_day(day: date) -> str:
    return f"{day.day} {day:%b}"


def _format_range(dates: DateRange) -> str:
    end = f"{_format_day(dates.end)} {dates.end.year}"
    if dates.start == dates.end:
        return end
    start_year = "" if dates.start.year == dates.end.year else f" {dates.start.year}"
    return f"{_format_day(dates.start)}{start_year} to {end}"


def _encode_csv_url(table: Table) -> str:
    return "data:text/csv;charset=utf-8;base64," + base64.b64encode(table.encode_csv()).decode()


def _build_csv_name(table: Table) -> str:
    return regex.sub(r"\W+", "-", table.name) + ".csv"
