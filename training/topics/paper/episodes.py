"""Conversations as episodes for the policy, and the policy's trajectories through them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.networks.layers import DecodingStrategy, decode_greedy
from models.networks.topics import SegmentState, TopicPolicy
from training.data.batching import PADDING_INDEX, Span, group_spans
from training.optimization.forward import MAX_TURNS_PER_PREDICTION_BATCH


class Episodes(NamedTuple):
    """B conversations, padded to T turns."""

    hidden: Tensor  # [T, B, H], the state representations
    keyword_counts: Tensor  # [T, B, topics], from `count_deciding_keywords`
    mask: Tensor  # [T, B], false at padding

    def repeat_conversations(self, count: int) -> Episodes:
        """Repeat each conversation `count` times in consecutive batch positions."""
        return Episodes(*(part.repeat_interleave(count, 1) for part in self))


@dataclass(frozen=True)
class RepresentedCorpus:
    """Everything that the policy and the rewards read, by turn."""

    spans: list[Span]
    hidden: Tensor  # [turns, H]
    keyword_counts: Tensor  # [turns, topics]

    def build_episodes(self, turn_indices: Tensor) -> Episodes:
        """Return the episodes at `turn_indices` [T, B], from `pad_spans`."""
        return Episodes(self.hidden[turn_indices], self.keyword_counts[turn_indices], turn_indices != PADDING_INDEX)


class Trajectories(NamedTuple):
    """The policy's action at each turn, and the segment that it saw there. Every tensor is [T, B, ...]."""

    actions: Tensor
    segments: SegmentState


def pad_spans(spans: list[Span]) -> Tensor:
    """Return the turn indices of `spans` as [T, B], with PADDING_INDEX after the end of each."""
    starts, stops = torch.tensor(spans).T
    turn_indices = starts + torch.arange(int((stops - starts).max())).unsqueeze(-1)
    return turn_indices.masked_fill(turn_indices >= stops, PADDING_INDEX)


def iter_prediction_batches(spans: list[Span]) -> Iterator[Tensor]:
    """Yield padded turn indices [T, B] that cover `spans` once."""
    return map(pad_spans, group_spans(spans, MAX_TURNS_PER_PREDICTION_BATCH))


def sample_batches(
    spans: list[Span], turns_per_step: int, step_count: int, rng: np.random.Generator
) -> list[list[Span]]:
    """Return `step_count` groups of spans of similar length, in shuffled epochs."""

    def sample_epoch() -> list[list[Span]]:
        groups = list(group_spans([spans[index] for index in rng.permutation(len(spans))], turns_per_step))
        return [groups[index] for index in rng.permutation(len(groups))]

    return list(islice(chain.from_iterable(sample_epoch() for _ in count()), step_count))


@torch.no_grad()
def roll_out_policy(policy: TopicPolicy, hidden: Tensor, decode: DecodingStrategy = decode_greedy) -> Trajectories:
    """Run `policy`, without dropout, over `hidden` [T, B, H] from the start of each conversation."""
    policy.eval()
    segment = SegmentState(*(hidden.new_zeros(hidden.shape[1], size) for size in policy.state_sizes))
    actions = []
    segments = []
    for turn_index, turn_hidden in enumerate(hidden):
        segments.append(segment)
        actions.append(decode(turn_index, policy(turn_hidden, segment)))
        segment = segment.add_turn(turn_hidden, actions[-1])
    return Trajectories(torch.stack(actions), SegmentState(*map(torch.stack, zip(*segments, strict=True))))


def predict_labels(policy: TopicPolicy, corpus: RepresentedCorpus) -> Tensor:
    """Return the greedy action of `policy` for every turn, as [turns]."""
    labels = torch.empty(len(corpus.hidden), dtype=torch.long)
    for turn_indices in iter_prediction_batches(corpus.spans):
        mask = turn_indices != PADDING_INDEX
        labels[turn_indices[mask]] = roll_out_policy(policy, corpus.hidden[turn_indices]).actions[mask]
    return labels
