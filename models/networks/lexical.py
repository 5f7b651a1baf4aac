"""Bag-of-words topic scores, and the out-of-domain detector that is built on them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.features.tokenization import PAD_ID

CUSUM_MIN = -5.0
CUSUM_THRESHOLD = 1.0
CUSUM_MAX = 2.7
# Less than CUSUM_THRESHOLD - CUSUM_MIN, so that one turn full of names cannot override an established topic.
MAX_CUSUM_INCREMENT = 3.0
CUSUM_LOGIT_SCALE = 3.0

_WILDCARD_ID = -1  # pads a short phrase, and matches any token


class BagOfWordsScorer(nn.Module):
    """Sums a score per topic over the tokens and keyword phrases of an utterance."""

    def __init__(self, vocab_size: int, num_labels: int, phrases: list[list[int]]) -> None:
        super().__init__()
        self.token_scores = nn.Embedding.from_pretrained(
            torch.zeros(vocab_size, num_labels), freeze=False, padding_idx=PAD_ID, sparse=True
        )
        self.phrase_scores = nn.Parameter(torch.zeros(len(phrases), num_labels))
        max_length = max(map(len, phrases), default=0)
        padded_phrases = [phrase + [_WILDCARD_ID] * (max_length - len(phrase)) for phrase in phrases]
        self.register_buffer("phrase_token_ids", torch.tensor(padded_phrases, dtype=torch.int32), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to scores [B, num_labels]."""
        scores = self.token_scores(tokens).sum(1)
        if not len(self.phrase_scores):
            return scores
        return scores + self._match_phrases(tokens).to(scores.dtype).sum(1) @ self.phrase_scores

    def _match_phrases(self, tokens: Tensor) -> Tensor:
        """Return whether each phrase starts at each token, as [B, L, phrases]."""
        length = tokens.shape[1]
        max_phrase_length = self.phrase_token_ids.shape[1]
        padded = functional.pad(tokens, (0, max_phrase_length)).unsqueeze(-1)
        matches = padded[:, :length] == self.phrase_token_ids[:, 0]
        for offset in range(1, max_phrase_length):
            expected = self.phrase_token_ids[:, offset]
            matches = matches & ((padded[:, offset : offset + length] == expected) | (expected < 0))
        return matches


class OutOfDomainDetector(nn.Module):
    """A CUSUM test that overrides the predicted topic with "no topic", the last label.

    The policy only learns to separate the subjects in its training data, so it assigns one of them to any other text.
    The detector accumulates each utterance's log-likelihood ratio of a background model against the predicted topic.
    Above `CUSUM_THRESHOLD`, "no topic" has the highest logit.
    """

    def __init__(self, vocab_size: int, num_labels: int, phrases: list[list[int]]) -> None:
        super().__init__()
        self.log_likelihood_ratio = BagOfWordsScorer(vocab_size, num_labels, phrases).requires_grad_(False)

    def compute_increments(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to the CUSUM increment under each topic, [B, num_labels]."""
        token_count = (tokens != PAD_ID).float().sum(1, keepdim=True).clamp(min=1)
        return (self.log_likelihood_ratio(tokens) / token_count.sqrt()).clamp(max=MAX_CUSUM_INCREMENT)

    def forward(self, logits: Tensor, increments: Tensor, cusum: Tensor) -> tuple[Tensor, Tensor]:
        """Map `logits` and `increments` [T, B, num_labels] and `cusum` [B, 1] to new logits and the next `cusum`."""
        max_logits, predictions = logits.max(-1, keepdim=True)
        cusum_by_turn = []
        for increment in increments.gather(-1, predictions):
            cusum = (cusum + increment).clamp(CUSUM_MIN, CUSUM_MAX)
            cusum_by_turn.append(cusum)
        topic_logits, no_topic_logits = logits.split([logits.shape[-1] - 1, 1], -1)
        override_logits = max_logits + CUSUM_LOGIT_SCALE * (torch.stack(cusum_by_turn) - CUSUM_THRESHOLD)
        return torch.cat([topic_logits, no_topic_logits.maximum(override_logits)], -1), cusum
