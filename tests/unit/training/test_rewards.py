"""The comment above each case derives its expected values."""

from itertools import product
from math import sqrt

import pytest
import torch

from models.networks.topics import TopicPolicy
from training.data.batching import Span
from training.topics.paper.episodes import Episodes, RepresentedCorpus, pad_spans, predict_labels
from training.topics.paper.reinforce import PolicyTrainer
from training.topics.paper.rewards import (
    AUTHORS_REWARDS,
    DEFAULT_REWARDS,
    PRINTED_REWARDS,
    RewardWeights,
    compute_continuity_reward,
    compute_delayed_reward,
    compute_intermediate_reward,
    compute_keyword_reward,
    compute_returns,
    compute_separation_reward,
    compute_total_reward,
)
from training.topics.paper.train import DEFAULT_REFINEMENT

X_AXIS = [1.0, 0.0]
Y_AXIS = [0.0, 1.0]
DIAGONAL = [1.0, 1.0]
COS_45 = sqrt(0.5)


def evaluate_reward(compute_reward, vectors, actions, padding_count):
    hidden = torch.tensor(vectors + [[3.0, -7.0]] * padding_count)[:, None]
    padded_actions = torch.tensor(actions + [9, 8][:padding_count])[:, None]
    mask = torch.tensor([True] * len(vectors) + [False] * padding_count)[:, None]
    return compute_reward(Episodes(hidden, torch.zeros(len(mask), 1, 10), mask), padded_actions).sum().item()


@pytest.mark.parametrize(
    ("vectors", "actions", "expected_intermediate", "expected_delayed", "expected_separation"),
    [
        # A single turn has no adjacent turn, and equals its segment's centroid.
        ([X_AXIS], [0], 0, 1, 0),
        # One segment: the turns are orthogonal, and each is 45 degrees from the centroid.
        ([X_AXIS, Y_AXIS], [0, 0], 0, COS_45, 0),
        # Two single-turn segments: both rewards penalize a boundary between similar turns.
        ([X_AXIS, DIAGONAL], [0, 1], -COS_45, 1 - COS_45, -COS_45),
        # Intermediate: (cos 45 - cos 45) / 2. The first centroid is (1, 0.5), with cosines 2 / sqrt 5 and
        # 3 / sqrt 10 to its turns, and 1 / sqrt 5 to the second centroid.
        (
            [X_AXIS, DIAGONAL, Y_AXIS],
            [0, 0, 1],
            0,
            ((2 / sqrt(5) + 3 / sqrt(10)) / 2 + 1) / 2 - 1 / sqrt(5),
            -1 / sqrt(5),
        ),
        # A recurring topic starts a third segment: similarity is 1 within segments and (1 + 0) / 2 between them.
        ([X_AXIS, X_AXIS, Y_AXIS], [0, 1, 0], -1 / 2, 1 / 2, -1 / 2),
    ],
)
def test_rewards_match_derived_values_and_ignore_padding(
    vectors, actions, expected_intermediate, expected_delayed, expected_separation
):
    expected_rewards = {
        compute_intermediate_reward: expected_intermediate,
        compute_delayed_reward: expected_delayed,
        compute_continuity_reward: expected_intermediate * (len(actions) - 1) / len(actions),
        compute_separation_reward: expected_separation,
    }
    for compute_reward, expected in expected_rewards.items():
        reward = evaluate_reward(compute_reward, vectors, actions, padding_count=0)
        assert reward == pytest.approx(expected, abs=1e-6)
        assert reward == pytest.approx(evaluate_reward(compute_reward, vectors, actions, padding_count=2), abs=1e-6)


def test_keyword_reward_is_the_count_of_agreeing_keywords_per_turn():
    keyword_counts = torch.tensor([[2.0, 0.0], [0.0, 0.0], [0.0, 1.0], [0.0, 5.0]])[:, None]
    actions = torch.tensor([[0, 0, 0, 1]]).T
    mask = torch.tensor([[True, True, True, False]]).T
    episodes = Episodes(torch.ones(4, 1, 1), keyword_counts, mask)
    assert compute_keyword_reward(episodes, actions).flatten().tolist() == pytest.approx([2 / 3, 0, 0, 0])


def test_return_discounts_later_turns_but_not_the_final_reward():
    # The keyword rewards are 1, 0 and 2. The two segments have a similarity of 1, which costs 1 at the end.
    keyword_counts = torch.tensor([[1.0, 0.0], [0.0, 0.0], [0.0, 2.0]])[:, None]
    episodes = Episodes(torch.ones(3, 1, 1), keyword_counts, torch.ones(3, 1, dtype=torch.bool))
    returns = compute_returns(RewardWeights(keywords=3, separation=1), episodes, torch.tensor([[0, 0, 1]]).T, 0.5)
    assert returns.flatten().tolist() == pytest.approx([1 + 2 / 4 - 1, 2 / 2 - 1, 2 - 1], abs=1e-6)


def build_synthetic_corpus():
    """Return conversations of 4 and 3 turns, whose representations reverse at the third and the second turn.

    Each segment's first turn has a keyword, which its representation shows in one of the last two dimensions.
    """
    directions = torch.tensor([1.0, 1, -1, -1, -1, 1, 1])
    keyword_counts = torch.zeros(7, 2)
    keyword_counts[[0, 2, 4, 5], [0, 1, 1, 0]] = 1
    hidden = torch.cat([3 * directions[:, None], keyword_counts], 1)
    return RepresentedCorpus([Span(0, 4), Span(4, 7)], hidden, keyword_counts)


def find_best_reward(weights, corpus, span):
    labellings = torch.tensor(list(product(range(2), repeat=span.length))).T
    episodes = corpus.build_episodes(pad_spans([span])).repeat_conversations(labellings.shape[1])
    return compute_total_reward(weights, episodes, labellings).max().item()


@pytest.mark.parametrize(
    "weights",
    [
        *(RewardWeights(**{name: 1}) for name in ("keywords", "continuity", "separation", "intermediate", "delayed")),
        AUTHORS_REWARDS,
        DEFAULT_REWARDS,
        PRINTED_REWARDS,
    ],
    ids=["keywords", "continuity", "separation", "intermediate", "delayed", "authors", "default", "printed"],
)
def test_reinforce_finds_the_best_labelling_under_each_reward(weights):
    corpus = build_synthetic_corpus()
    torch.manual_seed(0)
    policy = TopicPolicy(2, 3, 4, dropout=0, bias=False, hidden_size=64)
    torch.nn.init.zeros_(policy.classifier.weight)  # every labelling is equally likely at first
    best_reward = sum(find_best_reward(weights, corpus, span) for span in corpus.spans)
    turn_indices = pad_spans(corpus.spans)

    def compute_policy_reward():
        actions = predict_labels(policy, corpus)[turn_indices]
        return compute_total_reward(weights, corpus.build_episodes(turn_indices), actions).sum().item()

    assert compute_policy_reward() < best_reward - 0.1
    PolicyTrainer(policy).reinforce(corpus, weights, DEFAULT_REFINEMENT.discount, [corpus.spans * 8] * 100)
    assert compute_policy_reward() == pytest.approx(best_reward)
    if weights.keywords and weights.continuity:  # the other rewards have several best labellings
        assert predict_labels(policy, corpus).tolist() == [0, 0, 1, 1, 1, 0, 0]
