"""The steps of `turnstream-train report`: read, label, find the windows, and detect emerging subjects."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, tzinfo
from pathlib import Path

import msgspec

from models.errors import TurnstreamError
from models.inference.model import LoadedModel
from models.mapping.mapper import RecordMapper
from training.evaluation.scoring import get_model_labels
from training.reporting.contacts import Contact, build_contacts, get_first_timestamp, read_source_turns, require_fields
from training.reporting.findings import MIN_WINDOW_CONVERSATIONS, EmergingSubject, Window, find_emerging_subjects
from training.reporting.periods import BASELINE_WINDOW_COUNT, MAX_DAILY_SPAN_DAYS, DateRange, PeriodUnit, find_span
from training.reporting.tables import MAX_FIELD_VALUES
from training.reporting.timestamps import YEARS, DateOrder, infer_parser

RATED_ACTS = ("complaint", "escalation")


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """The command's options. None selects the default that fits the data."""

    field_names: Sequence[str] = ()  # if empty, the mapping's kept fields
    period_unit: PeriodUnit | None = None
    window_days: int = 7
    until: date | None = None
    time_zone: tzinfo | None = None
    date_order: DateOrder | None = None
    embeddings_name: str | None = None


@dataclass(frozen=True, kw_only=True)
class Emergence:
    """The result of comparing the current window with the baseline. Without `subjects`, `skip_reason` says why."""

    current: Window | None = None
    baseline: Window | None = None
    subjects: list[EmergingSubject] | None = None
    skip_reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that the page and the JSON are rendered from."""

    source_name: str
    model_version: str
    contacts: list[Contact]
    topic_names: list[str]
    rated_acts: list[str]  # those of `RATED_ACTS` that the model has
    field_names: Sequence[str]
    span: DateRange | None  # None without dates
    period_unit: PeriodUnit
    window_days: int
    emergence: Emergence
    notes: list[str]  # assumptions about the input, and what was left out


def build_report(
    model: LoadedModel, path: str, mapper: RecordMapper | None, options: ReportOptions, encoding: str | None = None
) -> Report:
    """Label the transcripts at `path` with `model`, and analyse them."""
    field_names = list(dict.fromkeys(options.field_names or (mapper.rules.keep if mapper else ())))
    conversations = read_source_turns(path, mapper, field_names, encoding)
    require_fields(conversations, options.field_names, path)
    parser = infer_parser(list(map(get_first_timestamp, conversations)), options.time_zone, options.date_order)
    contacts = build_contacts(model, conversations, parser, path)
    if options.until:
        contacts = _exclude_later_contacts(contacts, options.until)
    span = find_span(contacts)
    if span and options.until:
        span = DateRange(span.start, options.until)
    notes = _describe_undated(contacts, span) if span else []
    if parser.is_order_assumed:
        notes.append(f"Dates such as 04/01/2027 were read as {parser.date_order}. --date-order sets the order.")
    model_labels = get_model_labels(model)
    topic_names = list(filter(None, model_labels.get("topics", ())))
    return Report(
        source_name=Path(path).name,
        model_version=model.version,
        contacts=contacts,
        topic_names=topic_names,
        rated_acts=[act for act in RATED_ACTS if act in model_labels.get("acts", ())],
        field_names=field_names if options.field_names else _select_categorical_fields(contacts, field_names),
        span=span,
        period_unit=options.period_unit or ("week" if span and span.day_count > MAX_DAILY_SPAN_DAYS else "day"),
        window_days=options.window_days,
        emergence=_compare_windows(contacts, span, topic_names, options),
        notes=notes,
    )


def encode_json_report(report: Report) -> bytes:
    """Return the emerging subjects as indented JSON. They are null, not empty, if they could not be tested."""
    document = {
        "model_version": report.model_version,
        "conversation_count": len(report.contacts),
        "current": report.emergence.current,
        "baseline": report.emergence.baseline,
        "emerging_subjects": report.emergence.subjects,
        "notes": list_notes(report),
    }
    return msgspec.json.format(msgspec.json.encode(document))


def list_notes(report: Report) -> list[str]:
    """Return the report's notes, and the reason if emerging subjects could not be tested."""
    return list(filter(None, [*report.notes, report.emergence.skip_reason]))


def _select_categorical_fields(contacts: list[Contact], field_names: list[str]) -> list[str]:
    """Drop the fields that have no value, or so many that they are IDs or personal details."""
    values = {name: {contact.fields[name] for contact in contacts if name in contact.fields} for name in field_names}
    return [name for name in field_names if 0 < len(values[name]) <= MAX_FIELD_VALUES]


def _exclude_later_contacts(contacts: list[Contact], until: date) -> list[Contact]:
    if until.year not in YEARS:
        raise TurnstreamError(f"--until {until}: expected a year from {YEARS[0]} to {YEARS[-1]}")
    kept = [contact for contact in contacts if not contact.started_at or contact.started_at.date() <= until]
    if not any(contact.started_at for contact in kept):
        raise TurnstreamError(f"--until {until}: no conversation has a timestamp on or before that date")
    return kept


def _describe_undated(contacts: list[Contact], span: DateRange) -> list[str]:
    undated_count = sum(1 for contact in contacts if contact.started_at is None)
    outlier_count = len(contacts) - undated_count - len(span.select_contacts(contacts))
    return [
        f"Conversations with {cause}: {count:,}. They count in the totals, but in no day or week."
        for count, cause in ((undated_count, "no readable date"), (outlier_count, "a date far from all the others"))
        if count
    ]


def _compare_windows(
    contacts: list[Contact], span: DateRange | None, topic_names: list[str], options: ReportOptions
) -> Emergence:
    if span is None:
        return Emergence(
            skip_reason="No conversation has a date, so there are no trends or emerging subjects. "
            "Export the date and time in a column named timestamp, or name that column in a mapping."
        )
    window_days = options.window_days
    current_range = span.select_last_days(window_days)
    baseline_range = span.select_last_days(BASELINE_WINDOW_COUNT * window_days, window_days)
    if not current_range or not baseline_range:
        return Emergence(
            skip_reason=f"Emerging subjects need conversations from before the latest {window_days}-day window. "
            "Export a longer period, or shorten --window."
        )
    current = current_range.select_contacts(contacts)
    baseline = baseline_range.select_contacts(contacts)
    subjects = None
    skip_reason = None
    if min(len(current), len(baseline)) >= MIN_WINDOW_CONVERSATIONS:
        subjects = find_emerging_subjects(current, baseline, topic_names, options.embeddings_name)
    else:
        skip_reason = (
            f"Emerging subjects need {MIN_WINDOW_CONVERSATIONS} conversations both in the latest {window_days}-day "
            f"window and before it, and there are {len(current):,} and {len(baseline):,}."
        )
    return Emergence(
        current=Window(current_range.start, current_range.end, len(current)),
        baseline=Window(baseline_range.start, baseline_range.end, len(baseline)),
        subjects=subjects,
        skip_reason=skip_reason,
    )
