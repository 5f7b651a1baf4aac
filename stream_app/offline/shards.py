"""The work of one labelling process: from the utterances of its conversations to output lines."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from models.bundles.resolver import BundleSet
from models.inference.engine import BATCH_SIZE
from models.inference.model import TenantModels
from models.records.utterance import Utterance
from models.runtime import tune_garbage_collector
from stream_app.offline.labeler import Labeler
from stream_app.offline.summaries import OpenSummary, Summarizer
from stream_app.offline.writers import Event, Renderer, create_renderer

type PositionedLines = list[tuple[int, bytes]]  # each line with the input position that orders it


class ShardConfig(msgspec.Struct, kw_only=True):
    """The model and output format that all shards share."""

    bundles: BundleSet
    output_format: str
    columns: list[str]
    explain: bool = False
    summaries: bool = False


class ShardBatch(msgspec.Struct, array_like=True):
    """Utterances, and for each the fields to add to its output line, if there are any."""

    utterances: list[Utterance]
    extra_fields: list[dict[str, Any]] = []


class LabelShard:
    """Renders a label for each utterance."""

    def __init__(self, config: ShardConfig) -> None:
        self._labeler = Labeler(config.bundles, explain=config.explain)
        self._renderer = create_renderer(config.output_format, config.columns)
        self.state_store = self._labeler.state_store

    def process_batch(self, batch: ShardBatch) -> list[bytes]:
        """Return one line per utterance, which is empty if it has no label."""
        events: Sequence[Event | None] = self._labeler.label_utterances(batch.utterances)
        if batch.extra_fields:
            events = [label and {**fields, **label} for fields, label in zip(batch.extra_fields, events, strict=True)]
        return _render_sparse_lines(self._renderer, events)

    def read_final_lines(self) -> PositionedLines:
        """Return no lines: the end of the input produces no label."""
        return []


class SummaryShard:
    """Renders a summary for each conversation."""

    def __init__(self, config: ShardConfig) -> None:
        self._summarizer = Summarizer(TenantModels(config.bundles))
        self._renderer = create_renderer(config.output_format, config.columns)
        self._open_summaries: Iterator[OpenSummary] = self._summarizer.close_conversations()  # not started
        self.state_store = self._summarizer.state_store

    def process_batch(self, batch: ShardBatch) -> list[bytes]:
        """Return one line per utterance, which is empty unless it closes its conversation."""
        return _render_sparse_lines(self._renderer, self._summarizer.summarize_batch(batch.utterances))

    def read_final_lines(self) -> PositionedLines:
        """After the last batch, return the next summaries of open conversations, or an empty list after the last."""
        page = list(islice(self._open_summaries, BATCH_SIZE))
        lines = self._renderer.render_lines(item.summary for item in page)
        return list(zip((item.last_position for item in page), lines, strict=True))


type Shard = LabelShard | SummaryShard


def create_shard(config: ShardConfig, states: dict[str, bytes]) -> Shard:
    """Load the model, and continue from the conversation `states`."""
    shard = SummaryShard(config) if config.summaries else LabelShard(config)
    shard.state_store.save_states(states)
    tune_garbage_collector()
    return shard


def _render_sparse_lines(renderer: Renderer, events: Sequence[Event | None]) -> list[bytes]:
    lines = renderer.render_lines(filter(None, events))
    if len(lines) == len(events):
        return lines
    remaining_lines = iter(lines)
    return [next(remaining_lines) if event else b"" for event in events]
