"""The label-free scores that stop the refinement and select its best round."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from training.topics.paper.episodes import RepresentedCorpus, iter_prediction_batches
from training.topics.paper.rewards import AUTHORS_REWARDS, RewardWeights, compute_total_reward

MIN_KEYWORD_RETENTION = 0.5  # of the pre-trained policy's keyword reward


@dataclass(frozen=True, kw_only=True)
class RoundScores:
    """The policy's scores on the validation conversations. Round 0 is the pre-trained policy."""

    reward: float
    keyword_reward: float  # the part of `reward` that keywords earn
    change_ratio: float  # the fraction of turns whose label changed in this round


def score_round(validation: RepresentedCorpus, labels: Tensor, previous_labels: Tensor) -> RoundScores:
    """Score `labels` [turns] by the keyword and continuity rewards, with every similarity set to 1.

    The reward then depends on `labels` alone, so rounds are comparable. With a round's own representations, it rises
    as they become alike. With the pre-trained ones, it favours the noisy labels that they encode.
    """
    constant = replace(validation, hidden=torch.ones(len(labels), 1))
    keyword_reward = _compute_mean_reward(RewardWeights(keywords=AUTHORS_REWARDS.keywords), constant, labels)
    continuity_reward = _compute_mean_reward(RewardWeights(continuity=AUTHORS_REWARDS.continuity), constant, labels)
    return RoundScores(
        reward=keyword_reward + continuity_reward,
        keyword_reward=keyword_reward,
        change_ratio=float((labels != previous_labels).float().mean()),
    )


def find_best_round(rounds: Sequence[RoundScores]) -> int:
    """Return the index of the first round with the highest reward, among those that still follow the keywords.

    If keywords are sparse, one topic for every turn earns more than the noisy labels, through continuity alone.
    """
    min_keyword_reward = MIN_KEYWORD_RETENTION * rounds[0].keyword_reward
    indices = [index for index, scores in enumerate(rounds) if scores.keyword_reward >= min_keyword_reward]
    return max(indices, key=lambda index: rounds[index].reward)


def _compute_mean_reward(weights: RewardWeights, corpus: RepresentedCorpus, labels: Tensor) -> float:
    rewards = [
        compute_total_reward(weights, corpus.build_episodes(turn_indices), labels[turn_indices])
        for turn_indices in iter_prediction_batches(corpus.spans)
    ]
    return float(torch.cat(rewards).mean())
