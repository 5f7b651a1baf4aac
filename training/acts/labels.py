"""Gold acts as label IDs."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from training.data.batching import EncodedCorpus
from training.data.corpus import Corpus

UNLABELLED = -1


class LabelledCorpus(NamedTuple):
    """An encoded corpus with the gold label ID of each turn."""

    encoded: EncodedCorpus
    gold: Tensor


def encode_gold_acts(corpus: Corpus, labels: Sequence[str | None]) -> Tensor:
    """Return each turn's index in `labels`, or `UNLABELLED` if its act is missing or not in `labels`."""
    label_ids = {label: label_id for label_id, label in enumerate(labels)}
    return torch.tensor([label_ids.get(turn.act, UNLABELLED) for turn in corpus.turns])


def encode_gold_targets(corpus: Corpus, labels: Sequence[str | None]) -> Tensor:
    """Return one-hot targets [turns, labels], with all zeros for a turn that is `UNLABELLED`."""
    return functional.one_hot(encode_gold_acts(corpus, labels) + 1, len(labels) + 1)[:, 1:].float()
