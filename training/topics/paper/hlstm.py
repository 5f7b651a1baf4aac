"""Supervised training of the state representation network, a hierarchical LSTM (HLSTM; section 3.2)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.features.bucketing import bucket_by_length
from models.networks.paper.topics import PaperTopicNetwork
from training.data.batching import MAX_TOKENS_PER_BUCKET, PADDING_INDEX, EncodedCorpus, Span
from training.optimization.forward import encode_batch
from training.optimization.trainer import backpropagate
from training.topics.paper.episodes import iter_prediction_batches, pad_spans

PRETRAINING_LEARNING_RATE = 4e-3
REFINEMENT_LEARNING_RATE = 2e-3
HEAD_DROPOUT = 0.2
MAX_GRADIENT_NORM = 5.0


class HLSTMTrainer:
    """Updates the HLSTM of `network` in place, through two linear heads that are not exported."""

    def __init__(self, network: PaperTopicNetwork) -> None:
        config = network.config
        self._network = network
        self.topic_head = nn.Linear(config.conversation_size, config.num_labels)
        self._keyword_head = nn.Linear(config.conversation_size, config.num_labels + 1)  # class 0 is "no keyword"
        turn_layers = nn.ModuleList([network.turn_lstm, self.topic_head, self._keyword_head])
        self._refinement_optimizer = torch.optim.Adam(turn_layers.parameters(), REFINEMENT_LEARNING_RATE, fused=True)

    def pretrain(self, encoded_corpus: EncodedCorpus, labels: Tensor, batches: Iterable[list[Span]]) -> None:
        """Train both levels of the HLSTM to predict `labels` [turns]."""
        network = self._network.train()
        layers = nn.ModuleList([network.token_embedding, *network.get_hidden_layers(), self.topic_head])
        optimizer = torch.optim.Adam(layers.parameters(), PRETRAINING_LEARNING_RATE, fused=True)
        for spans in batches:
            features = encode_batch(network, encoded_corpus.build_batch(spans, network.device))
            hidden, turn_indices = self._run_turn_lstm(features, pad_spans(spans))
            self._update_weights(optimizer, _compute_head_loss(self.topic_head, hidden, labels[turn_indices]))

    def refine(
        self,
        utterance_vectors: Tensor,
        labels: Tensor,
        keyword_labels: Tensor,
        keyword_loss_weight: float,
        batches: Iterable[list[Span]],
    ) -> None:
        """Train the turn LSTM to predict `labels` and `keyword_labels` [turns] from frozen `utterance_vectors`.

        On `labels` alone, it would represent a keyword and a guess of the same topic alike. The policy could then
        not follow the keyword and ignore the guess.
        """
        for spans in batches:
            padded_indices = pad_spans(spans)
            hidden, turn_indices = self._run_turn_lstm(utterance_vectors[padded_indices], padded_indices)
            topic_loss = _compute_head_loss(self.topic_head, hidden, labels[turn_indices])
            keyword_loss = _compute_head_loss(self._keyword_head, hidden, keyword_labels[turn_indices] + 1)
            self._update_weights(self._refinement_optimizer, topic_loss + keyword_loss_weight * keyword_loss)

    @torch.no_grad()
    def encode_utterances(self, encoded_corpus: EncodedCorpus) -> Tensor:
        """Return the output of the word level for every turn, as [turns, hidden_size]."""
        network = self._network.eval()
        vectors = torch.empty(len(encoded_corpus.token_rows), network.config.hidden_size)
        for bucket in bucket_by_length(encoded_corpus.token_rows, MAX_TOKENS_PER_BUCKET):
            vectors[bucket.row_indices] = network.encode(torch.tensor(bucket.token_ids))
        return vectors

    @torch.no_grad()
    def represent_turns(self, utterance_vectors: Tensor, spans: list[Span]) -> Tensor:
        """Return the state representation of every turn, as [turns, conversation_size]."""
        representations = torch.empty(len(utterance_vectors), self._network.config.conversation_size)
        for padded_indices in iter_prediction_batches(spans):
            hidden, turn_indices = self._run_turn_lstm(utterance_vectors[padded_indices], padded_indices)
            representations[turn_indices] = hidden
        return representations

    def _run_turn_lstm(self, features: Tensor, padded_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs [N, conversation_size] and the indices [N] of the turns that are not padding."""
        turn_lstm = self._network.turn_lstm
        hidden, _ = turn_lstm(features, features.new_zeros(features.shape[1], turn_lstm.state_size))
        mask = padded_indices != PADDING_INDEX
        return hidden[mask], padded_indices[mask]

    def _update_weights(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        optimizer.zero_grad()
        backpropagate(loss, self._network)
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], MAX_GRADIENT_NORM)
        optimizer.step()


def _compute_head_loss(head: nn.Linear, hidden: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(head(functional.dropout(hidden, HEAD_DROPOUT)), labels)
