"""The structs of an evaluation report. Field aliases are keys of `evaluate --json`, a public format."""

from msgspec import Struct, field

from models.bundles.bundle import Task
from training.evaluation.metrics import LabelScores
from training.evaluation.scoring import Scores

SIGNIFICANCE_LEVEL = 0.05  # of McNemar's test


class Finding(Struct, frozen=True):
    """A fault of the model, and what the user can do about it."""

    problem: str
    fix: str


class QuotedTurn(Struct, frozen=True, kw_only=True):
    """A turn of the corpus, with its text truncated."""

    speaker: str | None
    text: str


class Disagreement(Struct, frozen=True, kw_only=True):
    """One pair of differing labels. `example` ends with the first turn that has this pair."""

    model_label: str = field(name="model")
    baseline_label: str = field(name="other")
    utterance_count: int = field(name="utterances")
    example: list[QuotedTurn]


class AccuracyComparison(Struct, frozen=True, kw_only=True):
    """The model against a baseline on gold labels. `accuracy_gain` is positive if the model is better."""

    baseline_scores: Scores
    accuracy_gain: float
    mcnemar_p_value: float

    @property
    def is_significant_loss(self) -> bool:
        """Whether the baseline is significantly more accurate."""
        return self.accuracy_gain < 0 and self.mcnemar_p_value < SIGNIFICANCE_LEVEL


class BaselineComparison(Struct, frozen=True, kw_only=True):
    """The model against another model version, or against the keyword rule if `model_version` is None."""

    model_version: str | None
    accuracy: AccuracyComparison | None  # None without gold labels
    disagreement_rate: float
    disagreements: list[Disagreement]  # most frequent first

    @property
    def baseline_name(self) -> str:
        """The baseline's name in the text and HTML reports."""
        return "the keyword rule" if self.model_version is None else f"version {self.model_version}"


class Percentiles(Struct, frozen=True, kw_only=True):
    """The 10th, 50th and 90th percentiles of a distribution."""

    p10: float
    median: float
    p90: float


class KeywordConflict(Struct, frozen=True, kw_only=True):
    """Requests that have a keyword of one topic and get another label."""

    keyword_topic: str
    model_label: str = field(name="model")
    request_count: int = field(name="requests")


class KeywordAgreement(Struct, frozen=True, kw_only=True):
    """How often an opening request whose keywords all belong to one topic gets that topic."""

    request_count: int = field(name="requests")
    rate: float
    worst_conflict: KeywordConflict | None


class TopicStatistics(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Topic coverage, segment lengths and topic changes."""

    null_rate: float
    segment_count: int = field(name="segments")
    turns_per_segment: Percentiles = field(name="segment_turns")
    unlisted_gold_topics: list[str] = field(name="unlisted_gold")
    null_conversation_rate: float  # of the conversations, those that never get a topic
    changes_per_conversation: float
    gold_changes_per_conversation: float | None = None
    spurious_changes_per_conversation: float | None = None  # the mean of each conversation's excess over gold
    keyword_agreement: KeywordAgreement | None = None  # of the requests with an unambiguous keyword
    ambiguous_keywords: list[str] = []
    overall_keyword_agreement: KeywordAgreement | None = None  # with the ambiguous keywords, if there are any


class TaskReport(Struct, frozen=True, kw_only=True):
    """The results of one task."""

    label_shares: dict[str, float]  # of the predictions, largest first
    scores: Scores | None  # None without gold labels
    label_scores: dict[str, LabelScores]  # empty without gold labels
    topic_statistics: TopicStatistics | None  # None for acts
    rule_comparison: BaselineComparison | None  # None for acts
    model_comparison: BaselineComparison | None  # None unless a baseline model has this task
    findings: list[Finding] = []

    @property
    def comparisons(self) -> list[BaselineComparison]:
        """The comparisons that are present, in display order."""
        return [comparison for comparison in (self.rule_comparison, self.model_comparison) if comparison]


class EvaluationReport(Struct, frozen=True, kw_only=True):
    """The results of one model on one corpus."""

    model_version: str
    corpus_name: str
    conversation_count: int
    utterance_count: int
    tasks: dict[Task, TaskReport]

    @property
    def findings(self) -> list[Finding]:
        """The findings of all tasks, those of topics first."""
        return [finding for task_report in reversed(self.tasks.values()) for finding in task_report.findings]
