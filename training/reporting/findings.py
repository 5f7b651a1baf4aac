"""The emerging subjects of a report, with their counts and examples. The structs are the output of `--json`."""

from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from training.data.corpus import Corpus
from training.data.privacy import remove_private_text
from training.data.static_embeddings import select_embeddings
from training.reporting.contacts import Contact
from training.reporting.emerging import SubjectDetector, choose_topic_name, format_topic_entry
from training.reporting.periods import DateRange

MIN_WINDOW_CONVERSATIONS = 20
MAX_EXAMPLES = 4
MAX_EXAMPLE_CANDIDATES = 12
SHARE_DECIMALS = 4


class Example(msgspec.Struct, frozen=True):
    """The opening request of one conversation."""

    conversation_id: str
    text: str


class Window(DateRange, frozen=True):
    """A date range with its number of conversations."""

    conversation_count: int


class ReasonCount(msgspec.Struct, frozen=True):
    """The number of a subject's current conversations to which the model gives `topic` as the reason."""

    topic: str | None
    count: int


class EmergingSubject(msgspec.Struct, frozen=True, kw_only=True):
    """One finding. docs/report.md describes each field."""

    name: str
    terms: list[str]
    count: int
    share: float
    baseline_count: int
    baseline_share: float
    p_value: float
    reasons: list[ReasonCount]
    examples: list[Example]
    topics_yaml: str | None
    conversation_ids: list[str]


def select_examples(contacts: Iterable[Contact]) -> list[Example]:
    """Return the first distinct requests, preferring those without numbers, addresses or other identifiers."""
    examples: dict[str, Example] = {}
    for contact in contacts:
        if contact.request:
            examples.setdefault(contact.request.casefold(), Example(contact.conversation_id, contact.request))
        if len(examples) == MAX_EXAMPLE_CANDIDATES:
            break
    ranked = sorted(examples.values(), key=lambda example: remove_private_text(example.text) != example.text)
    return ranked[:MAX_EXAMPLES]


def find_emerging_subjects(
    current: Sequence[Contact], baseline: Sequence[Contact], topic_names: Sequence[str], embeddings_name: str | None
) -> list[EmergingSubject]:
    """Return the subjects that have a significantly larger share of `current` than of `baseline`, strongest first."""
    contacts = [*baseline, *current]
    is_current = np.arange(len(contacts)) >= len(baseline)
    corpus = Corpus("windows", [contact.turns for contact in contacts])
    detector = SubjectDetector(corpus, len(current), select_embeddings(embeddings_name, corpus.texts))
    findings: list[EmergingSubject] = []
    for subject in detector.find_subjects(is_current):
        members = [contacts[index] for index in subject.members if is_current[index]]
        baseline_count = len(subject.members) - len(members)
        name = choose_topic_name(subject, [*topic_names, *(finding.name for finding in findings)])
        reason_counts = Counter(member.summary.reason for member in members)
        findings.append(
            EmergingSubject(
                name=name,
                terms=subject.terms,
                count=len(members),
                share=round(len(members) / len(current), SHARE_DECIMALS),
                baseline_count=baseline_count,
                baseline_share=round(baseline_count / len(baseline), SHARE_DECIMALS),
                p_value=subject.p_value,
                reasons=[ReasonCount(topic, count) for topic, count in reason_counts.most_common()],
                examples=select_examples(members),
                topics_yaml=format_topic_entry(name, subject.keywords),
                conversation_ids=[member.conversation_id for member in members],
            )
        )
    return findings
