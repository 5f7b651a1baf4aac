"""The summary that topic training prints at its end. It reads no gold labels."""

import numpy as np

from models.inference.model import LoadedModel
from models.io.escaping import escape_terminal_text
from training.data.corpus import Corpus, Turn
from training.evaluation.summary import ModelEvaluation, build_task_report
from training.evaluation.text_report import format_findings, format_topic_statistics

MAX_TURNS = 30_000


def format_training_summary(model: LoadedModel, corpus: Corpus) -> str:
    """Return the null rate, keyword agreement and findings of the topic model of `model`, on a sample of `corpus`."""
    order = np.random.default_rng(0).permutation(len(corpus.conversations))
    sample_size = np.searchsorted(np.diff(corpus.offsets)[order].cumsum(), MAX_TURNS) + 1
    conversations = [
        [Turn(turn.text, turn.speaker) for turn in corpus.conversations[index]]
        for index in order[:sample_size].tolist()
    ]
    report = build_task_report("topics", ModelEvaluation(model, Corpus(corpus.name, conversations)))
    assert report.topic_statistics
    lines = [
        f"topics in {len(conversations):,} training conversations:",
        *format_topic_statistics(report.topic_statistics),
        *format_findings(report.findings),
    ]
    return "\n".join(map(escape_terminal_text, lines))
