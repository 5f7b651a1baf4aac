"""The training procedure of Tran et al.: Adagrad with teacher forcing, and early stopping on the dev likelihood."""

import copy
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from models.networks.layers import Network
from training.acts.labels import UNLABELLED, LabelledCorpus
from training.data.batching import EncodedCorpus, Span
from training.optimization.device import select_device
from training.optimization.forward import compute_logits, predict_corpus
from training.optimization.trainer import TrainingConfig, backpropagate, sample_epoch

MIN_STEPS_PER_EPOCH = 20  # an epoch of a tiny corpus makes several passes over it
MAX_STEPS_WITHOUT_IMPROVEMENT = 200  # one epoch of Switchboard, or several of a small, noisy corpus


def compute_negative_log_likelihood(network: Network, encoded_corpus: EncodedCorpus, gold: Tensor) -> float:
    """Return the negative log of eq. 1, summed over the turns. Each turn is conditioned on the previous gold acts."""
    logits = predict_corpus(network, encoded_corpus, gold)
    return float(functional.cross_entropy(logits, gold, ignore_index=UNLABELLED, reduction="sum"))


def train_with_early_stopping(
    network: Network, train: LabelledCorpus, dev: LabelledCorpus, config: TrainingConfig, seed: int
) -> None:
    """Train `network` for at most `config.epochs`, and keep the weights with the lowest loss on `dev`."""
    rng = np.random.default_rng(seed)
    network.to(select_device())
    optimizer = torch.optim.Adagrad(network.parameters(), config.learning_rate, initial_accumulator_value=1e-4)
    best_loss = math.inf
    best_weights = network.state_dict()
    steps_since_best = 0
    for epoch in range(1, config.epochs + 1):
        network.train()
        steps: list[list[Span]] = []
        while len(steps) < MIN_STEPS_PER_EPOCH:
            steps += sample_epoch(train.encoded, config, rng, train.gold.numpy() != UNLABELLED)
        for spans in tqdm(steps, f"epoch {epoch}", disable=None, leave=False):
            loss = _compute_loss(network, train, spans)
            optimizer.zero_grad()
            backpropagate(loss / config.turns_per_step, network)
            optimizer.step()
        steps_since_best += len(steps)
        dev_loss = compute_negative_log_likelihood(network, dev.encoded, dev.gold)
        if dev_loss < best_loss:
            best_loss = dev_loss
            best_weights = copy.deepcopy(network.state_dict())
            steps_since_best = 0
        if steps_since_best >= MAX_STEPS_WITHOUT_IMPROVEMENT:
            break
    network.load_state_dict(best_weights)
    network.eval()


def _compute_loss(network: Network, corpus: LabelledCorpus, spans: list[Span]) -> Tensor:
    """Return the summed cross-entropy of `spans` under teacher forcing."""
    batch = corpus.encoded.build_batch(spans, network.device)
    gold = corpus.gold[batch.turn_indices].masked_fill(torch.from_numpy(~batch.mask), UNLABELLED).to(network.device)
    logits = compute_logits(network, batch, gold)
    return functional.cross_entropy(logits.flatten(0, 1), gold.flatten(), ignore_index=UNLABELLED, reduction="sum")
