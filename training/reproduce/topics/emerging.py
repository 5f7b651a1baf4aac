"""The measurement of emerging subjects: one gold topic of `abcd` appears only in the last week."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from training.data.corpus import Corpus
from training.data.static_embeddings import ENGLISH_EMBEDDINGS, load_embeddings
from training.reporting.emerging import SubjectDetector
from training.reproduce.corpora import find_corpora
from training.reproduce.markdown import format_percent, format_table
from training.reproduce.runner import Experiment, ExperimentRunner
from training.reproduce.topics.common import read_labelled_split

WEEK_SETTINGS = ((6, 1000), (4, 600))  # (weeks, conversations in each)
WITHHELD_SHARE = 0.05  # of the last week
SHUFFLE_COUNT = 100

_read_split = cache(read_labelled_split)


class DetectionResult(msgspec.Struct, kw_only=True):
    """The outcome for one withheld topic. The counts and `terms` describe the top finding, within the last week."""

    finding_size: int
    withheld_count: int
    terms: list[str]
    shuffled_finding_count: int  # the number of shuffled trials with any finding

    @property
    def is_detected(self) -> bool:
        """Whether most of the top finding's conversations have the withheld topic."""
        return self.withheld_count > self.finding_size / 2


def detect_withheld_topic(
    directory: Path, topic: str, week_count: int, week_size: int, split: str = "test"
) -> DetectionResult:
    """Deal the other topics of `train` into weeks, and add conversations on `topic` from `split` to the last."""
    rng = np.random.default_rng([week_count, week_size, *topic.encode()])
    train = _read_split(directory, "train")
    held_out = _read_split(directory, split)
    withheld_count = round(WITHHELD_SHARE * week_size)
    total_count = week_count * week_size
    others = rng.choice(np.flatnonzero(_list_gold_topics(train) != topic), total_count - withheld_count, replace=False)
    withheld = rng.choice(np.flatnonzero(_list_gold_topics(held_out) == topic), withheld_count, replace=False)
    conversations = [
        *train.select_conversations(others).conversations,
        *held_out.select_conversations(withheld).conversations,
    ]
    is_current = np.arange(total_count) >= total_count - week_size
    # The detector reads no labels and no weeks, so the shuffled trials share it.
    detector = SubjectDetector(Corpus(directory.name, conversations), week_size, load_embeddings(ENGLISH_EMBEDDINGS))
    subjects = detector.find_subjects(is_current)
    members = [index for index in subjects[0].members if is_current[index]] if subjects else []
    return DetectionResult(
        finding_size=len(members),
        withheld_count=sum(1 for index in members if index >= len(others)),
        terms=subjects[0].terms if subjects else [],
        shuffled_finding_count=sum(
            1 for _ in range(SHUFFLE_COUNT) if detector.find_subjects(rng.permutation(is_current))
        ),
    )


def build_tables(corpora: Path, runner: ExperimentRunner) -> Iterator[str]:
    """Yield each topic's result for each of `WEEK_SETTINGS`, and then the totals."""
    directory = find_corpora(corpora, ["abcd"])["abcd"]
    topics = sorted(set(_list_gold_topics(_read_split(directory, "test")).tolist()))
    total_rows = []
    for week_count, week_size in WEEK_SETTINGS:
        options = {"week_count": week_count, "week_size": week_size}
        results = runner.run_all(
            {topic: Experiment(detect_withheld_topic, directory, options | {"topic": topic}) for topic in topics}
        )
        yield format_table(
            f"{week_count} weeks of {week_size:,} conversations",
            ["Withheld topic", "Top finding's size", "Of which withheld", "Terms"],
            [[topic, each.finding_size, each.withheld_count, ", ".join(each.terms)] for topic, each in results.items()],
        )
        detected_count = sum(1 for result in results.values() if result.is_detected)
        false_rate = sum(result.shuffled_finding_count for result in results.values()) / (SHUFFLE_COUNT * len(topics))
        total_rows.append([week_count, week_size, f"{detected_count} of {len(topics)}", format_percent(false_rate)])
    header = ["Weeks", "Conversations a week", "Top finding is the topic", "Shuffled trials with a finding, %"]
    yield format_table("Emerging subjects", header, total_rows)


def _list_gold_topics(corpus: Corpus) -> np.ndarray:
    return np.array([next((turn.topic for turn in turns if turn.topic), "") for turns in corpus.conversations])
