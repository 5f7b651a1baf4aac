"""The utterance encoders of `TopicFilter`: evidence from the topic list, and the index of learnt terms."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.features.tokenization import PAD_ID
from models.features.word_tokenizer import UNKNOWN_ID

SIMILARITY_WEIGHT = 20.0
MAX_SIMILARITY_EXCESS = 0.8  # repetition raises the estimated cosine without a bound
KEYWORD_WEIGHT = 2.5
MAX_KEYWORD_HITS = 2.0
FULL_WEIGHT_TOKENS = 16  # the term features of a longer utterance are scaled by 1 / sqrt(length)
WILDCARD_ID = -1  # pads a short phrase, and matches any lemma
_DIGIT_BASE = 128


class SeedEvidence(NamedTuple):
    """What the topic list alone says about each utterance. Every field is [B, topics]."""

    scores: Tensor
    hits: Tensor  # weighted keyword occurrences
    decisions: Tensor  # 1 if the utterance has an unambiguous keyword of the topic, and no keyword of another


class SeedEncoder(nn.Module):
    """Scores each topic by keyword hits and by embedding similarity. It has no trainable parameter.

    The first `keyword_form_count` token IDs include every form of a keyword's word.
    """

    similarity_threshold: Tensor
    word_projections: Tensor  # the dot product with each topic's centroid, then the squared norm
    lemma_ids: Tensor
    word_hits: Tensor  # the hits for each topic, then values whose sum is positive if they decide the topic
    phrase_lemma_ids: Tensor
    phrase_hits: Tensor

    def __init__(
        self, *, vocab_size: int, topic_count: int, keyword_form_count: int, phrase_count: int, phrase_length: int
    ) -> None:
        super().__init__()
        self.topic_count = topic_count
        self.keyword_form_count = keyword_form_count
        self.register_buffer("similarity_threshold", torch.zeros(()))
        self.register_buffer("word_projections", torch.zeros(vocab_size, topic_count + 1))
        # The extra row serves all other tokens.
        self.register_buffer("lemma_ids", torch.zeros(keyword_form_count + 1, 1, dtype=torch.int32))
        self.register_buffer("word_hits", torch.zeros(keyword_form_count + 1, 2 * topic_count))
        self.register_buffer("phrase_lemma_ids", torch.zeros(phrase_length, phrase_count, dtype=torch.int32))
        self.register_buffer("phrase_hits", torch.zeros(phrase_count, 2 * topic_count))

    def get_form_rows(self, tokens: Tensor) -> Tensor:
        """Map `tokens` to rows of `lemma_ids` and `word_hits`."""
        return tokens.clamp(max=self.keyword_form_count)

    def count_phrases(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to the occurrence count of each keyword phrase, [B, phrases].

        A convolution computes 1 minus the squared distance between the lemma IDs of each window and of each phrase.
        Every intermediate value is an integer that float32 represents exactly.
        """
        # The table and the kernel depend only on the weights, so ONNX Runtime computes them when it loads the graph.
        digits = _split_digits(self.lemma_ids[:, 0])
        table = torch.cat([digits, digits.square().sum(0, keepdim=True)]).T  # [forms, 3]
        expected_digits = _split_digits(self.phrase_lemma_ids)  # [2, phrase length, phrases]
        is_compared = (self.phrase_lemma_ids != WILDCARD_ID).float()
        kernel = (torch.cat([2 * expected_digits, -torch.ones_like(is_compared)[None]]) * is_compared).permute(2, 0, 1)
        bias = 1 - (expected_digits.square().sum(0) * is_compared).sum(0)
        image = functional.embedding(self.get_form_rows(tokens), table).permute(2, 0, 1)[None]  # [1, 3, B, L]
        padded = functional.pad(image, (0, len(self.phrase_lemma_ids) - 1))
        return functional.conv2d(padded, kernel[:, :, None], bias).relu().sum((0, 3)).T

    def forward(self, tokens: Tensor) -> SeedEvidence:
        """Return the evidence of `tokens` [B, L]."""
        all_hits = functional.embedding(self.get_form_rows(tokens), self.word_hits).sum(1)
        if len(self.phrase_hits):
            all_hits = torch.addmm(all_hits, self.count_phrases(tokens), self.phrase_hits)
        hits, decisions = all_hits.split(self.topic_count, -1)
        projections = functional.embedding(tokens, self.word_projections).sum(1)
        dot_products, squared_norm = projections.split([self.topic_count, 1], -1)
        similarity = dot_products / (squared_norm + 1).sqrt()  # the 1 shrinks a short utterance towards 0
        scores = SIMILARITY_WEIGHT * (similarity - self.similarity_threshold).clamp(0.0, MAX_SIMILARITY_EXCESS)
        return SeedEvidence(scores + KEYWORD_WEIGHT * hits.clamp(max=MAX_KEYWORD_HITS), hits, decisions.clamp(0.0, 1.0))


class TermIndex(nn.Module):
    """Maps tokens to term rows. The terms are the first `term_word_count` token IDs, then word pairs.

    Pairs are in a hash table without collisions. An unlisted pair gets the row of `PAD_ID`.
    """

    pair_rows: Tensor  # by slot
    pair_keys: Tensor  # by term row

    def __init__(self, term_word_count: int, pair_count: int, pair_slot_count: int) -> None:
        super().__init__()
        self.term_word_count = term_word_count
        self.term_count = term_word_count + pair_count
        self.register_buffer("pair_rows", torch.zeros(pair_slot_count, dtype=torch.int32))
        self.register_buffer("pair_keys", torch.zeros(self.term_count, dtype=torch.int64))

    def get_word_rows(self, tokens: Tensor) -> Tensor:
        """Map `tokens` to term rows. A word that is not a term gets the row of `UNKNOWN_ID`."""
        return torch.where(tokens < self.term_word_count, tokens, UNKNOWN_ID)

    def compute_pair_keys(self, word_rows: Tensor) -> Tensor:
        """Map `word_rows` [B, L] to the key of the pair that each ends. The first word follows `PAD_ID`."""
        rows = word_rows.long()
        return functional.pad(rows, (1, -1), value=PAD_ID) * self.term_word_count + rows

    def forward(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to the term rows of their words and pairs, [B, 2L]."""
        word_rows = self.get_word_rows(tokens)
        keys = self.compute_pair_keys(word_rows)
        pair_rows = _gather_values(self.pair_rows, keys % len(self.pair_rows))
        return torch.cat([word_rows, pair_rows.where(_gather_values(self.pair_keys, pair_rows) == keys, PAD_ID)], 1)


def count_tokens(tokens: Tensor) -> Tensor:
    """Map `tokens` [B, L] to their lengths without padding, as floats [B, 1]."""
    return (tokens != PAD_ID).float().sum(1, keepdim=True)


def compute_length_scale(token_counts: Tensor) -> Tensor:
    """Return the factor for the term features of utterances with `token_counts`."""
    return (token_counts / FULL_WEIGHT_TOKENS).clamp(min=1).rsqrt()


def _split_digits(ids: Tensor) -> Tensor:
    """Map `ids` [...] to floats [2, ...], whose squares are small."""
    return torch.stack([ids // _DIGIT_BASE, ids % _DIGIT_BASE]).float()


def _gather_values(table: Tensor, indices: Tensor) -> Tensor:
    return functional.embedding(indices, table[:, None]).squeeze(-1)
