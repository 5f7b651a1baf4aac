"""An encoded corpus and its padded batches. In tensor shapes, T is turns and B is conversations."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.features.bucketing import bucket_by_length
from models.features.tokenization import Tokenizer
from training.data.corpus import Corpus

PADDING_INDEX = -1
MAX_TOKENS_PER_BUCKET = 16384
MAX_TOKENS_PER_GPU_BUCKET = 65536
# oneDNN compiles a kernel per input shape, so a bucket's size is rounded up to a multiple of about this many tokens.
BUCKET_ALIGNMENT_TOKENS = 128


class Span(NamedTuple):
    """A half-open range of turn indices within one conversation."""

    start: int
    stop: int

    @property
    def length(self) -> int:
        """The number of turns."""
        return self.stop - self.start


@dataclass
class PaddedBatch:
    """B spans, padded to T turns, with their utterances bucketed by token count."""

    turn_indices: np.ndarray  # [T, B] into the corpus; PADDING_INDEX after the end of a span
    token_buckets: list[Tensor]  # each [rows, L]
    row_indices: Tensor  # [T, B] into the concatenated buckets
    speakers: Tensor  # [T, B, 2]

    @property
    def mask(self) -> np.ndarray:
        """[T, B], false at padding."""
        return self.turn_indices != PADDING_INDEX


class EncodedCorpus:
    """A corpus as network input: packed token IDs and speaker features per turn, and one span per conversation."""

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer, roles: list[str]) -> None:
        self.token_rows = tokenizer.encode_batch([turn.text for turn in corpus.turns])
        self.spans = [Span(start, stop) for start, stop in pairwise(corpus.offsets.tolist())]
        self.speakers = corpus.encode_speakers(roles)

    def build_batch(
        self, spans: list[Span], device: torch.device, token_rows_by_span: list[list[bytes]] | None = None
    ) -> PaddedBatch:
        """Build a batch of `spans`. `token_rows_by_span[i]` replaces `token_rows` for span i, for augmentation."""
        starts, stops = np.array(spans).T
        turn_indices = starts + np.arange((stops - starts).max())[:, None]
        turn_indices[turn_indices >= stops] = PADDING_INDEX
        time_steps, span_indices = np.nonzero(turn_indices != PADDING_INDEX)
        sources = token_rows_by_span or [self.token_rows] * len(spans)
        positions = zip(span_indices.tolist(), turn_indices[time_steps, span_indices].tolist(), strict=True)
        buckets, bucket_rows = _build_buckets([sources[span_index][turn_index] for span_index, turn_index in positions])
        if device.type == "cuda":  # a kernel launch costs more than padding does
            buckets = merge_buckets(buckets, MAX_TOKENS_PER_GPU_BUCKET)
        row_indices = np.zeros_like(turn_indices)
        row_indices[time_steps, span_indices] = bucket_rows
        return PaddedBatch(
            turn_indices=turn_indices,
            token_buckets=[torch.tensor(bucket, device=device) for bucket in buckets],
            row_indices=torch.tensor(row_indices, device=device),
            speakers=torch.tensor(self.speakers[turn_indices], device=device),
        )

    def sample_windows(self, window_size: int, rng: np.random.Generator, labelled_mask: np.ndarray) -> list[Span]:
        """Split conversations at a random offset into spans of at most `window_size`, and drop unlabelled spans."""
        windows: list[Span] = []
        for span in self.spans:
            if span.length <= window_size:
                windows.append(span)
                continue
            boundaries = range(span.start + rng.integers(1, window_size + 1), span.stop, window_size)
            windows += [Span(start, stop) for start, stop in pairwise([span.start, *boundaries, span.stop])]
        return [window for window in windows if labelled_mask[window.start : window.stop].any()]


def group_spans(spans: list[Span], max_turns: int) -> Iterator[list[Span]]:
    """Yield groups of spans of similar length. A group of several spans has at most `max_turns` padded turns."""
    group: list[Span] = []
    for span in sorted(spans, key=lambda span: span.length):
        if group and (len(group) + 1) * span.length > max_turns:
            yield group
            group = []
        group.append(span)
    yield group


def _build_buckets(token_rows: list[bytes]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the padded buckets, and the index of each of `token_rows` in their concatenation."""
    buckets = []
    bucket_rows = np.empty(len(token_rows), int)
    row_count = 0
    for each in bucket_by_length(token_rows, MAX_TOKENS_PER_BUCKET):
        indices = each.row_indices
        token_ids = each.token_ids
        bucket_rows[indices] = row_count + np.arange(len(indices))
        row_multiple = max(1, BUCKET_ALIGNMENT_TOKENS // token_ids.shape[1])
        bucket = np.pad(token_ids, ((0, -len(token_ids) % row_multiple), (0, 0)))
        buckets.append(bucket)
        row_count += len(bucket)
    return buckets, bucket_rows


def merge_buckets(buckets: list[np.ndarray], max_tokens: int) -> list[np.ndarray]:
    """Concatenate consecutive `buckets`, with more padding, as long as the result has at most `max_tokens`."""
    merged = [buckets[0]]
    for bucket in buckets[1:]:
        pair = [merged[-1], bucket]
        width = max(each.shape[1] for each in pair)
        if sum(map(len, pair)) * width <= max_tokens:
            merged[-1] = np.concatenate([np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in pair])
        else:
            merged.append(bucket)
    return merged
