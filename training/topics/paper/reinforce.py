"""Training of the policy on frozen state representations: imitation, then REINFORCE (algorithm 1)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.networks.topics import TopicPolicy
from training.data.batching import Span
from training.optimization.forward import make_teacher_forcing
from training.topics.paper.episodes import RepresentedCorpus, pad_spans, roll_out_policy
from training.topics.paper.hlstm import MAX_GRADIENT_NORM
from training.topics.paper.rewards import RewardWeights, compute_returns

INVERSE_TEMPERATURE = 0.5  # beta of the smoothed softmax, eq. 3
SAMPLES_PER_CONVERSATION = 4
PRETRAINING_LEARNING_RATE = 2e-3
REINFORCE_LEARNING_RATE = 1e-3  # the paper's 1e-5 is for some 40 times as many steps


class PolicyTrainer:
    """Updates `policy` in place. Trajectories are sampled without gradients, and then scored in one parallel pass."""

    def __init__(self, policy: TopicPolicy) -> None:
        self._policy = policy
        self._reinforce_optimizer = torch.optim.Adam(policy.parameters(), REINFORCE_LEARNING_RATE, fused=True)

    def pretrain(self, corpus: RepresentedCorpus, labels: Tensor, batches: Iterable[list[Span]]) -> None:
        """Train the policy to predict `labels` [turns]. The softmax is not smoothed, so sampling later explores."""
        optimizer = torch.optim.Adam(self._policy.parameters(), PRETRAINING_LEARNING_RATE, fused=True)
        for turn_indices in map(pad_spans, batches):
            episodes = corpus.build_episodes(turn_indices)
            actions, segments = roll_out_policy(
                self._policy, episodes.hidden, make_teacher_forcing(labels[turn_indices])
            )
            logits = self._policy.train()(episodes.hidden, segments)
            self._update_weights(optimizer, functional.cross_entropy(logits[episodes.mask], actions[episodes.mask]))

    def reinforce(
        self, corpus: RepresentedCorpus, weights: RewardWeights, discount: float, batches: Iterable[list[Span]]
    ) -> None:
        """Take one policy gradient step for each of `batches`. With a `discount` of 1, it estimates eq. 4."""
        for turn_indices in map(pad_spans, batches):
            episodes = corpus.build_episodes(turn_indices).repeat_conversations(SAMPLES_PER_CONVERSATION)
            actions, segments = roll_out_policy(self._policy, episodes.hidden, _sample_action)
            returns = compute_returns(weights, episodes, actions, discount).unflatten(1, (-1, SAMPLES_PER_CONVERSATION))
            advantages = (returns - returns.mean(-1, keepdim=True)).flatten(1)  # the baseline is the samples' mean
            log_probabilities = (INVERSE_TEMPERATURE * self._policy(episodes.hidden, segments)).log_softmax(-1)
            action_log_probabilities = log_probabilities.gather(-1, actions.unsqueeze(-1)).squeeze(-1)
            loss = -(advantages * action_log_probabilities * episodes.mask).sum(0).mean()
            self._update_weights(self._reinforce_optimizer, loss)

    def _update_weights(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._policy.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()


def _sample_action(turn_index: int, logits: Tensor) -> Tensor:
    return torch.multinomial((INVERSE_TEMPERATURE * logits).softmax(-1), 1).squeeze(-1)
