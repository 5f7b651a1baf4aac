"""A training corpus as matrices, computed by the same modules that serve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from math import gcd

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from models.features.bucketing import bucket_by_length
from models.features.word_tokenizer import UNKNOWN_ID, WordTokenizer
from models.networks.topic_features import TermIndex, compute_length_scale, count_tokens
from training.data.corpus import Corpus
from training.data.privacy import compute_min_conversations, remove_private_text
from training.topics.default.seeds import SeedModel

MAX_PAIRS = 20_000
SLOTS_PER_PAIR = 6
MAX_TOKENS_PER_BATCH = 16_384


class TokenizedTexts:
    """Texts as padded batches of similar length. Results are in the order of the texts."""

    def __init__(self, texts: Sequence[str], tokenizer: WordTokenizer) -> None:
        buckets = list(bucket_by_length(tokenizer.encode_batch(texts), MAX_TOKENS_PER_BATCH))
        self._batches = [torch.tensor(bucket.token_ids) for bucket in buckets]
        self._order = np.argsort(np.concatenate([bucket.row_indices for bucket in buckets]))

    @torch.no_grad()
    def map_dense(self, function: Callable[[Tensor], Tensor]) -> np.ndarray:
        """Return the rows of `function(tokens)`."""
        return torch.cat(list(map(function, self._batches))).numpy()[self._order]

    def count_ids(self, function: Callable[[Tensor], Tensor], id_count: int) -> sparse.csr_array:
        """Return how often each ID above `UNKNOWN_ID` occurs in each row of `function(tokens)`."""
        parts = []
        for tokens in self._batches:
            ids = function(tokens).numpy()
            rows, columns = np.nonzero(ids > UNKNOWN_ID)
            entries = (np.ones(len(rows), np.float32), (rows, ids[rows, columns]))
            parts.append(sparse.csr_array(entries, (len(ids), id_count)))
        return sparse.vstack(parts, format="csr")[self._order]


@dataclass(frozen=True, kw_only=True)
class Features:
    """The inputs of the teacher and of the student. Each array has one row per turn, unless its comment differs."""

    corpus: Corpus
    positions: np.ndarray  # within the conversation
    is_responder: np.ndarray
    corrections: np.ndarray  # a topic index or a SpecialLabel
    term_index: TermIndex
    terms: sparse.csr_array  # counts, times the length scale
    document_frequency: np.ndarray  # [terms], the share of conversations that use each
    unknown_rate: float  # the share of tokens that are not terms
    seed_scores: np.ndarray
    hits: np.ndarray
    word_counts: sparse.csr_array  # divided by the utterance's norm
    word_vectors: np.ndarray  # [vocabulary, dimensions]
    has_pretrained_vectors: bool

    @property
    def topic_count(self) -> int:
        """The number of listed topics."""
        return int(self.hits.shape[1])

    def count_so_far(self, mask: np.ndarray) -> np.ndarray:
        """Return, for each turn, how many turns of its conversation up to and including it are in `mask`."""
        totals = np.cumsum(mask)
        return np.asarray(totals - (totals - mask)[np.arange(len(mask)) - self.positions])


def build_group_matrix(groups: np.ndarray, weights: np.ndarray | None = None) -> sparse.csr_array:
    """Return the matrix that sums the rows of each of `groups`, times their `weights`."""
    weights = np.ones(len(groups), np.float32) if weights is None else weights
    return sparse.csr_array((weights, (groups, np.arange(len(groups)))))


def extract_features(corpus: Corpus, model: SeedModel, is_responder: np.ndarray, corrections: np.ndarray) -> Features:
    """Encode `corpus` with the seed encoder of `model`, and index its frequent terms."""
    encoder = model.network.seed_encoder
    texts = TokenizedTexts(corpus.texts, model.tokenizer)
    term_index = _build_term_index(corpus, model)
    terms = texts.count_ids(term_index, term_index.term_count)
    token_counts = texts.map_dense(count_tokens)[:, 0]
    conversation_counts = (build_group_matrix(corpus.conversation_indices) @ terms > 0).sum(0)
    seed_scores, hits = np.split(texts.map_dense(lambda tokens: torch.cat(encoder(tokens)[:2], -1)), 2, 1)
    word_counts = texts.count_ids(lambda tokens: tokens, model.tokenizer.size)
    norms = np.sqrt(word_counts @ encoder.word_projections[:, -1].numpy() + 1)
    return Features(
        corpus=corpus,
        positions=np.arange(len(corpus.turns)) - corpus.offsets[corpus.conversation_indices],
        is_responder=is_responder,
        corrections=corrections,
        term_index=term_index,
        terms=sparse.diags_array(compute_length_scale(torch.from_numpy(token_counts)).numpy(), format="csr") @ terms,
        document_frequency=(conversation_counts / len(corpus.conversations)).astype(np.float32),
        unknown_rate=float(1 - terms[:, : model.term_word_count].sum() / max(1, token_counts.sum())),
        seed_scores=seed_scores,
        hits=hits,
        word_counts=sparse.diags_array(1 / norms, format="csr") @ word_counts,
        word_vectors=model.word_vectors,
        has_pretrained_vectors=model.has_pretrained_vectors,
    )


def _build_term_index(corpus: Corpus, model: SeedModel) -> TermIndex:
    word_count = model.term_word_count
    keys = _find_common_pairs(corpus, model)
    slot_count = next(size for size in count(SLOTS_PER_PAIR * len(keys) + 1) if gcd(size, word_count) == 1)
    keys = keys[np.sort(np.unique(keys % slot_count, return_index=True)[1])]  # the more frequent pair gets a slot
    index = TermIndex(word_count, len(keys), slot_count)
    index.pair_rows[keys % slot_count] = torch.arange(word_count, index.term_count, dtype=torch.int32)
    index.pair_keys[word_count:] = torch.from_numpy(keys)
    return index


def _find_common_pairs(corpus: Corpus, model: SeedModel) -> np.ndarray:
    """Return the keys of the word pairs that a bundle may store, most frequent first. The rule for words applies."""
    word_count = model.term_word_count
    index = TermIndex(word_count, 0, 1)
    sources = corpus.group_turns_by_source()
    public_texts = [remove_private_text(turn.text) for turns in sources for turn in turns]

    def compute_keys(tokens: Tensor) -> Tensor:
        rows = index.get_word_rows(tokens)
        keys = index.compute_pair_keys(rows)
        return keys * ((rows > UNKNOWN_ID) & (keys // word_count != UNKNOWN_ID))

    occurrences = TokenizedTexts(public_texts, model.tokenizer).count_ids(compute_keys, word_count**2).tocoo()
    source_indices = np.repeat(np.arange(len(sources)), list(map(len, sources)))[occurrences.row]
    distinct = np.unique(source_indices * word_count**2 + occurrences.col)
    keys, source_counts = np.unique(distinct % word_count**2, return_counts=True)
    common_count = np.count_nonzero(source_counts >= compute_min_conversations(len(sources)))
    return np.asarray(keys[np.argsort(-source_counts, kind="stable")[: min(MAX_PAIRS, common_count)]])
