"""Pretrained word vectors for the convolutional act network."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.features.tokenization import FIRST_WORD_ID
from models.networks.acts import ActNetwork
from models.networks.layers import TokenEmbedding
from training.data.static_embeddings import StaticEmbeddings
from training.trained_model import TrainedModel

OFFSET_DROPOUT = 0.3
MAX_DIMENSIONS = 128  # Model2Vec orders dimensions by explained variance


class ProjectedEmbedding(nn.Module):
    """A learned projection of fixed word vectors, plus a learned offset per token.

    The projection is shared by all words, so it also applies to those that the training data lacks.
    """

    def __init__(self, offsets: TokenEmbedding, vectors: Tensor) -> None:
        super().__init__()
        self.offsets = offsets
        self.projection = nn.Linear(vectors.shape[1], offsets.embedding_dim, bias=False)
        nn.init.zeros_(self.projection.weight)
        self.register_buffer("vectors", vectors, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to [B, L, embedding_size]."""
        offsets = self.offsets(tokens)
        if self.training:  # without their offsets, frequent words train the projection too
            is_dropped = (torch.rand_like(tokens, dtype=torch.float) < OFFSET_DROPOUT) & (tokens >= FIRST_WORD_ID)
            offsets = offsets.masked_fill(is_dropped.unsqueeze(-1), 0)
        return offsets + self.projection(functional.embedding(tokens, self.vectors))


def supports_word_vectors(model: TrainedModel) -> bool:
    """Return whether `model` has a convolutional encoder and at least one word."""
    return isinstance(model.network, ActNetwork) and bool(model.info.words)


@contextmanager
def attach_word_vectors(model: TrainedModel, embeddings: StaticEmbeddings, *, keep_weights: bool) -> Iterator[None]:
    """Give `model` a `ProjectedEmbedding`, and merge it into the original embedding table on exit.

    The offsets of words start at their present embeddings with `keep_weights`, and otherwise at zero.
    """
    token_encoder = model.network.token_encoder
    embedding = token_encoder.token_embedding
    if not keep_weights:
        nn.init.zeros_(embedding.weight[FIRST_WORD_ID:])
    vectors = functional.normalize(torch.from_numpy(embeddings.embed_words(model.info.words)[:, :MAX_DIMENSIONS]))
    projected = ProjectedEmbedding(embedding, functional.pad(vectors, (0, 0, FIRST_WORD_ID, 0)))
    token_encoder.token_embedding = projected
    yield
    with torch.no_grad():
        embedding.weight += projected.projection(projected.vectors)
    token_encoder.token_embedding = embedding
