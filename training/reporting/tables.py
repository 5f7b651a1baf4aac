"""The report's tables. The page and the CSV exports are both rendered from them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.stats import fisher_exact

from models.io.escaping import UTF8_BOM, encode_csv_rows
from training.reporting.contacts import Contact
from training.reporting.findings import EmergingSubject
from training.reporting.periods import DateRange, PeriodUnit

type Cell = str | int | float | None
type ContactGroups = dict[str, list[Contact]]
type ColumnKind = Literal["text", "count", "number", "percent", "points", "direction"]

NO_TOPIC_TITLE = "(no topic)"
NO_VALUE_TITLE = "(no value)"
OTHER_VALUES_TITLE = "(all other values)"
MAX_FIELD_VALUES = 50
CHANGE_SIGNIFICANCE_LEVEL = 0.05  # for all reasons together
_CSV_UNITS: dict[ColumnKind, str] = {"percent": " (%)", "points": " (percentage points)"}
_CSV_DECIMALS = 2


@dataclass(frozen=True)
class Column:
    """A column's title and the kind of its cells."""

    title: str
    kind: ColumnKind = "count"
    has_bar: bool = False


@dataclass(frozen=True)
class Table:
    """Rows of unformatted cells. `name` is the stem of the CSV file's name."""

    name: str
    columns: list[Column]
    rows: list[list[Cell]]

    def encode_csv(self) -> bytes:
        """Return a CSV file that a spreadsheet opens as UTF-8, without evaluating any cell."""
        header = [column.title + _CSV_UNITS.get(column.kind, "") for column in self.columns]
        rows = [[round(cell, _CSV_DECIMALS) if isinstance(cell, float) else cell for cell in row] for row in self.rows]
        return UTF8_BOM + b"".join(encode_csv_rows([header, *rows]))


def get_reason_title(contact: Contact) -> str:
    """Return the contact's reason as the report displays it."""
    return contact.summary.reason or NO_TOPIC_TITLE


def group_contacts(contacts: Iterable[Contact], get_key: Callable[[Contact], str]) -> ContactGroups:
    """Group `contacts` by key, largest group first."""
    groups = defaultdict(list)
    for contact in contacts:
        groups[get_key(contact)].append(contact)
    return dict(sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])))


def group_by_field(contacts: Iterable[Contact], field_name: str) -> ContactGroups:
    """Group `contacts` by the field's `MAX_FIELD_VALUES` most frequent values, with one group for the rest."""
    groups = list(group_contacts(contacts, lambda contact: contact.fields.get(field_name, NO_VALUE_TITLE)).items())
    others = [contact for _, members in groups[MAX_FIELD_VALUES:] for contact in members]
    return dict(groups[:MAX_FIELD_VALUES]) | ({OTHER_VALUES_TITLE: others} if others else {})


def compute_act_rate(contacts: Sequence[Contact], act: str) -> float:
    """Return the percentage of `contacts` that have at least one turn with `act`."""
    return 100 * sum(1 for contact in contacts if contact.summary.act_counts.get(act)) / len(contacts)


def compute_turn_percentile(contacts: Sequence[Contact], percentile: int) -> float:
    """Return a percentile of the number of turns."""
    return float(np.percentile([contact.summary.turn_count for contact in contacts], percentile))


def build_reason_table(reasons: ContactGroups) -> Table:
    """Return each reason's count and share."""
    total_count = sum(map(len, reasons.values()))
    return Table(
        "reasons",
        [Column("Reason", "text"), Column("Conversations"), Column("Share", "percent", has_bar=True)],
        [[reason, len(members), 100 * len(members) / total_count] for reason, members in reasons.items()],
    )


def build_change_table(current: Sequence[Contact], previous: Sequence[Contact]) -> Table:
    """Return each reason's counts in two non-empty windows and the change in its share, largest rise first."""
    current_counts = Counter(map(get_reason_title, current))
    previous_counts = Counter(map(get_reason_title, previous))
    changes = {
        reason: 100 * (current_counts[reason] / len(current) - previous_counts[reason] / len(previous))
        for reason in sorted(current_counts | previous_counts)
    }
    rows: list[list[Cell]] = []
    for reason in sorted(changes, key=changes.__getitem__, reverse=True):
        counts = np.array([current_counts[reason], previous_counts[reason]])
        p_value = fisher_exact([counts, [len(current), len(previous)] - counts]).pvalue
        direction = "rise" if changes[reason] > 0 else "fall"
        verdict = direction if p_value < CHANGE_SIGNIFICANCE_LEVEL / len(changes) else None
        rows.append([reason, previous_counts[reason], current_counts[reason], changes[reason], verdict])
    columns = [Column("Reason", "text"), Column("Before"), Column("Latest"), Column("Change in share", "points")]
    return Table("change", [*columns, Column("Significant change", "direction")], rows)


def count_by_period(contacts: Iterable[Contact], periods: Sequence[DateRange]) -> list[int]:
    """Return the number of `contacts` that started in each of the consecutive `periods`."""
    days = [contact.started_at.toordinal() for contact in contacts if contact.started_at]
    # The half day keeps the day after the last period out of the last bin, which NumPy closes on the right.
    edges = [*(period.start.toordinal() for period in periods), periods[-1].end.toordinal() + 0.5]
    return np.histogram(days, edges)[0].tolist()


def build_trend_table(periods: Sequence[DateRange], unit: PeriodUnit, counts_by_title: dict[str, list[int]]) -> Table:
    """Return one row for each period, with a column for each entry of `counts_by_title`."""
    columns = [Column("From", "text"), Column("To", "text")] if unit == "week" else [Column("Day", "text")]
    rows: list[list[Cell]] = []
    for index, period in enumerate(periods):
        dates = [period.start.isoformat(), period.end.isoformat()][: len(columns)]
        rows.append([*dates, *(counts[index] for counts in counts_by_title.values())])
    return Table(f"reasons-by-{unit}", [*columns, *map(Column, counts_by_title)], rows)


def build_rate_table(reasons: ContactGroups, acts: Sequence[str]) -> Table:
    """Return the percentage of each reason's conversations that have each of `acts`, highest first."""
    rates = {reason: [compute_act_rate(members, act) for act in acts] for reason, members in reasons.items()}
    return Table(
        "complaints-and-escalations",
        [Column("Reason", "text"), *(Column(act.capitalize(), "percent", has_bar=True) for act in acts)],
        [[reason, *rates[reason]] for reason in sorted(rates, key=rates.__getitem__, reverse=True)],
    )


def build_length_table(reasons: ContactGroups) -> Table:
    """Return each reason's length in turns, and in minutes if the timestamps have times of day."""
    columns = [Column("Reason", "text"), Column("Median turns", "number", has_bar=True)]
    columns.append(Column("90th percentile", "number"))
    has_durations = any(contact.minutes for members in reasons.values() for contact in members)
    if has_durations:
        columns.append(Column("Median minutes", "number"))
    rows: list[list[Cell]] = []
    for reason, members in reasons.items():
        row: list[Cell] = [reason, compute_turn_percentile(members, 50), compute_turn_percentile(members, 90)]
        if has_durations:
            minutes = [contact.minutes for contact in members if contact.minutes is not None]
            row.append(float(np.median(minutes)) if minutes else None)
        rows.append(row)
    return Table("length", columns, rows)


def build_field_table(field_name: str, groups: ContactGroups, acts: Sequence[str]) -> Table:
    """Return the main figures for each value of a field."""
    columns = [
        Column(field_name, "text"),
        Column("Conversations", has_bar=True),
        *(Column(act.capitalize(), "percent") for act in acts),
        Column("No topic", "percent"),
        Column("Median turns", "number"),
        Column("Top reason", "text"),
    ]
    rows: list[list[Cell]] = []
    for value, members in groups.items():
        reason_counts = Counter(map(get_reason_title, members))
        no_topic_rate = 100 * reason_counts.pop(NO_TOPIC_TITLE, 0) / len(members)
        top_reason = max(reason_counts, key=reason_counts.__getitem__, default=None)
        rates = [compute_act_rate(members, act) for act in acts]
        rows.append([value, len(members), *rates, no_topic_rate, compute_turn_percentile(members, 50), top_reason])
    return Table(f"by-{field_name}", columns, rows)


def build_cross_table(field_name: str, groups: ContactGroups, reason_titles: Iterable[str]) -> Table:
    """Return the number of conversations for each reason and each value of a field."""
    counters = [Counter(map(get_reason_title, members)) for members in groups.values()]
    return Table(
        f"reasons-by-{field_name}",
        [Column("Reason", "text"), *map(Column, groups)],
        [[reason, *(counter[reason] for counter in counters)] for reason in reason_titles],
    )


def build_subject_table(subjects: Iterable[EmergingSubject]) -> Table:
    """Return one row for each emerging subject."""
    columns = [
        Column("Terms", "text"),
        Column("Conversations"),
        Column("Share", "percent"),
        Column("Earlier conversations"),
        Column("Earlier share", "percent"),
        Column("Example", "text"),
    ]
    rows: list[list[Cell]] = [
        [
            ", ".join(subject.terms),
            subject.count,
            100 * subject.share,
            subject.baseline_count,
            100 * subject.baseline_share,
            subject.examples[0].text if subject.examples else None,
        ]
        for subject in subjects
    ]
    return Table("emerging-subjects", columns, rows)
