"""The rewards of Takanobu et al.: those of the authors' code, and those that the paper prints.

Each function scores `actions` [T, B], the topic index of every turn of `Episodes`. The keyword, continuity and
intermediate rewards are given at each turn, [T, B]. The separation and delayed rewards are given at the end, [B].
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from training.topics.paper.episodes import Episodes


@dataclass(frozen=True, kw_only=True)
class RewardWeights:
    """The weight of each reward in the total. The field names are stored in model cards."""

    # The authors' code
    keywords: float = 0
    continuity: float = 0
    separation: float = 0
    # The printed equations
    intermediate: float = 0
    delayed: float = 0


AUTHORS_REWARDS = RewardWeights(keywords=3, continuity=1, separation=1)
# Only a conversation with several segments pays for separation. At the authors' weight that costs more than sparse
# keywords earn, and the policy learns to never change topic.
DEFAULT_REWARDS = replace(AUTHORS_REWARDS, separation=0.1)
PRINTED_REWARDS = RewardWeights(intermediate=1, delayed=1)


def compute_returns(weights: RewardWeights, episodes: Episodes, actions: Tensor, discount: float) -> Tensor:
    """Return the weighted rewards that follow each action, as [T, B]. Only the rewards at turns are discounted."""
    turn_terms = (
        (weights.keywords, compute_keyword_reward),
        (weights.continuity, compute_continuity_reward),
        (weights.intermediate, compute_intermediate_reward),
    )
    final_terms = ((weights.separation, compute_separation_reward), (weights.delayed, compute_delayed_reward))
    positions = torch.arange(len(actions))
    discounts = (discount ** (positions - positions.unsqueeze(-1)).abs()).float().triu()  # [T, T]
    turn_returns = [weight * discounts @ compute(episodes, actions) for weight, compute in turn_terms if weight]
    final_rewards = [weight * compute(episodes, actions) for weight, compute in final_terms if weight]
    return sum(turn_returns + final_rewards, torch.zeros(actions.shape))


def compute_total_reward(weights: RewardWeights, episodes: Episodes, actions: Tensor) -> Tensor:
    """Return the weighted sum of all rewards of each conversation, as [B]."""
    return compute_returns(weights, episodes, actions, discount=1)[0]


def compute_keyword_reward(episodes: Episodes, actions: Tensor) -> Tensor:
    """Return the count of a turn's keywords that agree with its action, over the conversation's length."""
    counts = episodes.keyword_counts.gather(-1, actions.unsqueeze(-1)).squeeze(-1)
    return counts * episodes.mask / episodes.mask.sum(0)


def compute_continuity_reward(episodes: Episodes, actions: Tensor) -> Tensor:
    """Return the similarity to the previous turn, negated if the topic changes, over the conversation's length."""
    return _compute_signed_similarities(episodes, actions) / episodes.mask.sum(0)


def compute_separation_reward(episodes: Episodes, actions: Tensor) -> Tensor:
    """Return the negated mean similarity of adjacent segments; 0 for a single segment."""
    segment_indices = _index_segments(episodes, actions)
    directions = _compute_segment_directions(episodes, segment_indices)
    return -(directions[1:] * directions[:-1]).sum((0, 2)) / segment_indices[-1].clamp(min=1)


def compute_intermediate_reward(episodes: Episodes, actions: Tensor) -> Tensor:
    """Return the printed r_int: the continuity reward, but over the number of pairs of adjacent turns."""
    return _compute_signed_similarities(episodes, actions) / (episodes.mask.sum(0) - 1).clamp(min=1)


def compute_delayed_reward(episodes: Episodes, actions: Tensor) -> Tensor:
    """Return the printed r_delayed: the mean similarity within segments, plus the separation reward."""
    segment_indices = _index_segments(episodes, actions)
    directions = _compute_segment_directions(episodes, segment_indices)
    turn_directions = normalize(episodes.hidden, dim=-1)
    similarity_sums = (_sum_by_segment(turn_directions, episodes.mask, segment_indices) * directions).sum(-1)
    lengths = torch.zeros_like(segment_indices).scatter_add(0, segment_indices, episodes.mask.long())
    within = (similarity_sums / lengths.clamp(min=1)).sum(0) / (segment_indices[-1] + 1)
    return within + compute_separation_reward(episodes, actions)


def _compute_signed_similarities(episodes: Episodes, actions: Tensor) -> Tensor:
    directions = normalize(episodes.hidden, dim=-1)
    similarities = (directions[1:] * directions[:-1]).sum(-1) * episodes.mask[1:]
    return pad(torch.where(actions[1:] == actions[:-1], similarities, -similarities), (0, 0, 1, 0))


def _index_segments(episodes: Episodes, actions: Tensor) -> Tensor:
    """Return each turn's segment index [T, B]. Padding belongs to the last segment."""
    is_boundary = (actions[1:] != actions[:-1]) & episodes.mask[1:]
    return torch.cat([torch.zeros_like(actions[:1]), is_boundary]).cumsum(0)


def _compute_segment_directions(episodes: Episodes, segment_indices: Tensor) -> Tensor:
    """Return the unit mean vector of each segment, and zeros after the last one, as [T, B, H]."""
    return normalize(_sum_by_segment(episodes.hidden, episodes.mask, segment_indices), dim=-1)


def _sum_by_segment(vectors: Tensor, mask: Tensor, segment_indices: Tensor) -> Tensor:
    indices = segment_indices.unsqueeze(-1).expand_as(vectors)
    return torch.zeros_like(vectors).scatter_add_(0, indices, vectors * mask.unsqueeze(-1))
