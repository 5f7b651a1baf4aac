"""Diagnosis of a task's results: what is wrong with the model, and how to fix it."""

from collections.abc import Iterator

from models.bundles.bundle import Task
from training.data.corpus import NO_TOPIC_NAME
from training.evaluation.metrics import HIGH_CONFIDENCE
from training.evaluation.report import Finding, TaskReport, TopicStatistics
from training.evaluation.scoring import LabelNames

MIN_SAMPLE_SIZE = 20  # conversations, requests or utterances; a rate over fewer is not reported as a fault
MAX_NULL_CONVERSATION_RATE = 0.25
MIN_KEYWORD_AGREEMENT = 0.85
MAX_SPURIOUS_CHANGES = 0.5
MIN_CONFIDENT_ACCURACY = 0.85
MIN_RECALL = 0.4
MIN_CONVERSATIONS_PER_TOPIC = 20  # with fewer, a topic can be absent by chance
MAX_NAMED_LABELS = 5

_REVIEW_FIX = "Run `turnstream-train keywords` with --topics, and apply its fixes."
_CORRECTION_FIX = "Correct a sample from `evaluate --sample`, and train with --corrections."


def list_findings(task: Task, report: TaskReport, labels: LabelNames, conversation_count: int) -> list[Finding]:
    """Return the faults that `report` shows in a model with `labels`, most serious first."""
    findings = list(_check_baselines(task, report))
    if report.topic_statistics:
        findings += _check_topic_statistics(report.topic_statistics, conversation_count)
        unused_topics = [label for label in labels if label and label not in report.label_shares]
        if unused_topics and conversation_count >= MIN_CONVERSATIONS_PER_TOPIC * len(labels):
            fix = "Unless the subject is absent from these transcripts, add keywords or examples in customers' words."
            findings.append(Finding(f"No utterance gets the topic {join_names(unused_topics)}.", fix))
    return [*findings, *_check_scores(task, report)]


def _check_baselines(task: Task, report: TaskReport) -> Iterator[Finding]:
    for comparison in report.comparisons:
        if comparison.accuracy and comparison.accuracy.is_significant_loss:
            points = -100 * comparison.accuracy.accuracy_gain
            problem = f"On {task}, {comparison.baseline_name} is {points:.1f} points more accurate."
            rule_fix = f"{_REVIEW_FIX} If that is not enough, train with --corrections."
            yield Finding(problem, rule_fix if comparison is report.rule_comparison else "Keep that version.")


def _check_topic_statistics(statistics: TopicStatistics, conversation_count: int) -> Iterator[Finding]:
    agreement = statistics.overall_keyword_agreement or statistics.keyword_agreement
    has_enough_conversations = conversation_count >= MIN_SAMPLE_SIZE
    if agreement and agreement.request_count >= MIN_SAMPLE_SIZE and agreement.rate < MIN_KEYWORD_AGREEMENT:
        conflict = agreement.worst_conflict
        assert conflict
        yield Finding(
            f"{1 - agreement.rate:.0%} of the requests with one topic's keywords get another label, "
            f"most often {conflict.model_label} for a keyword of {conflict.keyword_topic}.",
            f"If the model is right, make the keywords of {conflict.keyword_topic} more specific. "
            "Otherwise add examples to that topic, or train with --corrections.",
        )
    if has_enough_conversations and statistics.null_conversation_rate > MAX_NULL_CONVERSATION_RATE:
        yield Finding(
            f"{statistics.null_conversation_rate:.0%} of conversations never get a topic.",
            "Run `turnstream-train keywords` with --topics to find the subjects that the list lacks.",
        )
    if statistics.unlisted_gold_topics:
        yield Finding(
            f"The model lacks the gold topic {join_names(statistics.unlisted_gold_topics)}.",
            f"Add it to the topic list, or label it `{NO_TOPIC_NAME}`.",
        )
    spurious_changes = statistics.spurious_changes_per_conversation or 0
    if has_enough_conversations and spurious_changes > MAX_SPURIOUS_CHANGES:
        yield Finding(
            f"The topic changes {spurious_changes:.1f} more times per conversation than the gold topic does.",
            f"Remove keywords that occur in conversations on any subject. {_REVIEW_FIX}",
        )


def _check_scores(task: Task, report: TaskReport) -> Iterator[Finding]:
    fix = _CORRECTION_FIX if task == "topics" else "Label more transcripts like these, and train with --fine-tune."
    missed_labels = [
        label
        for label, scores in report.label_scores.items()
        if scores.support >= MIN_SAMPLE_SIZE and scores.recall < MIN_RECALL
    ]
    if missed_labels:
        yield Finding(f"Recall is below {MIN_RECALL:.0%} for {join_names(missed_labels)}.", fix)
    scores = report.scores
    if scores and scores.confident_share and scores.confident_accuracy is not None:
        is_measurable = scores.confident_share * scores.utterance_count >= MIN_SAMPLE_SIZE
        if is_measurable and scores.confident_accuracy < MIN_CONFIDENT_ACCURACY:
            problem = (
                f"Only {scores.confident_accuracy:.0%} of the {task} at confidence {HIGH_CONFIDENCE} or more are right."
            )
            yield Finding(problem, fix)


def join_names(names: list[str], max_count: int = MAX_NAMED_LABELS) -> str:
    """Return the first `max_count` of `names`, and the count of the rest."""
    omitted_count = len(names) - max_count
    return ", ".join(names[:max_count]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
