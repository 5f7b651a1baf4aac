"""The supervised training loop: AdamW and Muon, input dropout, R-Drop and weight averaging."""

import math
from collections.abc import Iterator
from copy import replace
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import tqdm

from models.networks.layers import Network
from training.data.augmentation import apply_input_dropout
from training.data.batching import EncodedCorpus, PaddedBatch, Span, group_spans
from training.optimization.device import select_device, supports_bfloat16
from training.optimization.forward import compute_logits
from training.optimization.muon import Muon

AUGMENTED_FRACTION = 0.1
MIN_EPOCHS_FOR_RDROP = 16  # a shorter run does not benefit from it
MIN_TURNS_PER_STEP = 64
MIN_STEPS_PER_EPOCH = 16  # unless that would take a step below MIN_TURNS_PER_STEP
MIN_STEPS_OVER_MAX_EPOCHS = 100  # `max_epochs` does not limit a run to fewer steps than this
WARMUP_DIVISOR = 20  # the learning rate rises during about 1/20 of the steps
EMA_HORIZON_DIVISOR = 10  # weights are averaged over about the last 1/10 of the steps
MAX_GRADIENT_NORM = 1.0


class TrainingConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The hyperparameters of a training run. The serialized field names are the keys in a model card.

    A run lasts `epochs` epochs. For a small corpus it is extended towards `min_steps`, up to `max_epochs` epochs.
    It never exceeds `max_steps`.
    """

    epochs: int = 8
    min_steps: int = msgspec.field(default=1500, name="least_steps")
    max_epochs: int = msgspec.field(default=40, name="most_epochs")
    max_steps: int = msgspec.field(default=12000, name="most_steps")
    turns_per_step: int = 512
    window_size: int = msgspec.field(default=64, name="window")  # in turns
    learning_rate: float = 4e-3
    muon_learning_rate: float = msgspec.field(default=6e-3, name="matrix_rate")
    pretrained_learning_rate: float = msgspec.field(default=2e-4, name="pretrained_rate")
    weight_decay: float = 0.15
    word_dropout: float = 0.05
    rdrop_weight: float = msgspec.field(default=0, name="consistency")
    # Groups spans by their longest utterance, which saves padding when features are per token.
    sort_by_length: bool = msgspec.field(default=False, name="sort_by_width")

    def to_card_settings(self) -> dict[str, Any]:
        """Return the fields under their model card keys."""
        return dict(msgspec.to_builtins(self))


def train_network(
    network: Network,
    encoded_corpus: EncodedCorpus,
    targets: Tensor,
    config: TrainingConfig,
    seed: int,
    augmented_corpus: EncodedCorpus | None = None,
) -> None:
    """Train `network` in place, and leave it in evaluation mode with its averaged weights.

    Args:
        network: Moved to the GPU if one is available.
        encoded_corpus: The training data.
        targets: Label probabilities [turns, num_labels]; all zeros for an unlabelled turn.
        config: The hyperparameters.
        seed: Seeds the sampling of batches. Dropout uses torch's global generator.
        augmented_corpus: The same turns with altered text, used for `AUGMENTED_FRACTION` of the spans.
    """
    network.to(select_device()).train()
    rng = np.random.default_rng(seed)
    labelled_mask = targets.any(1).numpy()
    turn_count = sum(span.length for span in encoded_corpus.sample_windows(config.window_size, rng, labelled_mask))
    config, step_count = _adapt_config(config, turn_count)
    copy_count = 2 if config.rdrop_weight else 1

    def compute_lr_scale(step: int) -> float:
        return min(WARMUP_DIVISOR * (step + 1) / step_count, 1 - step / step_count)

    schedulers = [LambdaLR(optimizer, compute_lr_scale) for optimizer in build_optimizers(network, config)]
    trainable = nn.ParameterList(parameter for parameter in network.parameters() if parameter.requires_grad)
    ema_decay = max(0, 1 - EMA_HORIZON_DIVISOR / step_count)
    averaged = AveragedModel(trainable, multi_avg_fn=get_ema_multi_avg_fn(ema_decay))
    averaged.update_parameters(trainable)  # the first update copies, so the average starts at the initial weights
    epochs = (sample_epoch(encoded_corpus, config, rng, labelled_mask) for _ in range(step_count))
    steps = islice(chain.from_iterable(epochs), step_count)
    for spans in tqdm(steps, "training", total=step_count, unit=" steps", disable=None):
        token_rows = [
            (augmented_corpus if augmented_corpus and rng.random() < AUGMENTED_FRACTION else encoded_corpus).token_rows
            for _ in spans
        ]
        batch = encoded_corpus.build_batch(spans * copy_count, network.device, token_rows * copy_count)
        apply_input_dropout(batch, config.word_dropout)
        loss = _compute_loss(network, batch, targets, config.rdrop_weight)
        network.zero_grad()
        backpropagate(loss, network)
        nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
        for scheduler in schedulers:
            scheduler.optimizer.step()
            scheduler.step()
        averaged.update_parameters(trainable)
    trainable.load_state_dict(averaged.module.state_dict())
    network.eval()


def build_optimizers(network: Network, config: TrainingConfig) -> tuple[torch.optim.AdamW, Muon]:
    """Return Muon for the hidden matrices, where it beats AdamW on dev data, and AdamW for all other parameters."""
    groups = network.get_parameter_groups()
    adamw_groups = [{"params": groups.others}, {"params": groups.pretrained, "lr": config.pretrained_learning_rate}]
    muon_dtype = torch.bfloat16 if supports_bfloat16(network.device) else torch.float32
    return (
        torch.optim.AdamW(adamw_groups, config.learning_rate, weight_decay=config.weight_decay, fused=True),
        Muon(groups.hidden_matrices, config.muon_learning_rate, config.weight_decay, muon_dtype),
    )


def sample_epoch(
    encoded_corpus: EncodedCorpus, config: TrainingConfig, rng: np.random.Generator, labelled_mask: np.ndarray
) -> Iterator[list[Span]]:
    """Return the spans of each step of one epoch, in random order. Every labelled turn occurs once."""
    windows = encoded_corpus.sample_windows(config.window_size, rng, labelled_mask)
    shuffled = [windows[index] for index in rng.permutation(len(windows))]
    if config.sort_by_length:
        shuffled.sort(key=lambda span: max(map(len, encoded_corpus.token_rows[span.start : span.stop])).bit_length())
    groups = list(group_spans(shuffled, config.turns_per_step))
    return (groups[index] for index in rng.permutation(len(groups)))


def backpropagate(loss: Tensor, network: Network) -> None:
    """Compute the gradients of `loss`, and convert the embeddings' sparse gradients to dense for the optimizers."""
    loss.backward()
    for parameter in network.parameters():
        gradient = parameter.grad
        if gradient is not None and gradient.is_sparse:
            parameter.grad = torch.zeros_like(parameter).index_add_(0, gradient._indices()[0], gradient._values())


def compute_symmetric_kl(log_probabilities: Tensor) -> Tensor:
    """Return the R-Drop loss (Liang et al. 2021) per turn, [T, B], of a batch whose two halves hold the same spans."""
    first, second = log_probabilities.chunk(2, 1)
    return ((first.exp() - second.exp()) * (first - second)).sum(-1).repeat(1, 2) / 2


def _adapt_config(config: TrainingConfig, turn_count: int) -> tuple[TrainingConfig, int]:
    """Return `config` with the batch size and R-Drop weight for a corpus of `turn_count`, and the number of steps."""
    turns_per_step = min(config.turns_per_step, max(MIN_TURNS_PER_STEP, turn_count // MIN_STEPS_PER_EPOCH))
    steps_per_epoch = math.ceil(turn_count / turns_per_step)
    min_steps = min(config.min_steps, max(MIN_STEPS_OVER_MAX_EPOCHS, config.max_epochs * steps_per_epoch))
    step_count = min(max(config.epochs * steps_per_epoch, min_steps), config.max_steps)
    rdrop_weight = config.rdrop_weight if step_count >= MIN_EPOCHS_FOR_RDROP * steps_per_epoch else 0
    return replace(config, turns_per_step=turns_per_step, rdrop_weight=rdrop_weight), step_count


def _compute_loss(network: Network, batch: PaddedBatch, targets: Tensor, rdrop_weight: float) -> Tensor:
    """Return the cross-entropy plus the weighted R-Drop loss, averaged over the labelled turns of `batch`."""
    batch_targets = (targets[batch.turn_indices] * torch.from_numpy(batch.mask).unsqueeze(-1)).to(network.device)
    log_probabilities = functional.log_softmax(compute_logits(network, batch), -1)
    loss = -(batch_targets * log_probabilities).sum()
    if rdrop_weight:
        loss = loss + rdrop_weight * (compute_symmetric_kl(log_probabilities) * batch_targets.sum(-1)).sum()
    return loss / batch_targets.sum().clamp(min=1)
