"""The baselines of Tran et al.: a hidden Markov model with trigram emissions, and random forests."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer

from training.data.corpus import Corpus

type NGram = tuple[str, ...]

NO_PREVIOUS_ACT = -1


class TrigramModels:
    """One Witten-Bell language model for each act, all backing off to a shared unigram model."""

    def __init__(self, corpus: Corpus, act_ids: list[int], act_count: int) -> None:
        self._act_count = act_count
        self._ngram_counts: dict[NGram, Counter[int]] = defaultdict(Counter)
        self._word_counts: Counter[str] = Counter()
        for tokens, act_id in zip(corpus.iter_tokens(), act_ids, strict=True):
            for trigram in _list_trigrams(tokens):
                self._word_counts[trigram[-1]] += 1
                for start in range(3):
                    self._ngram_counts[trigram[start:]][act_id] += 1
        self._token_count = self._word_counts.total()
        # For each context and act: its number of occurrences, and of distinct continuations.
        self._context_counts: dict[NGram, np.ndarray] = defaultdict(lambda: np.zeros(act_count, np.float32))
        self._continuation_counts: dict[NGram, np.ndarray] = defaultdict(lambda: np.zeros(act_count, np.float32))
        for ngram, counts_by_act in self._ngram_counts.items():
            for act_id, count in counts_by_act.items():
                self._context_counts[ngram[:-1]][act_id] += count
                self._continuation_counts[ngram[:-1]][act_id] += 1

    def compute_log_likelihoods(self, tokens: list[str]) -> np.ndarray:
        """Return the log-likelihood of `tokens` under each act."""
        log_likelihoods = np.zeros(self._act_count)
        for trigram in _list_trigrams(tokens):
            unigram = (self._word_counts[trigram[-1]] + 1) / (self._token_count + len(self._word_counts) + 1)
            probabilities = np.full(self._act_count, unigram)
            for start in (2, 1, 0):
                context = trigram[start:-1]
                if context not in self._context_counts:
                    continue
                continuation_counts = np.maximum(self._continuation_counts[context], 1)
                probabilities *= continuation_counts
                for act_id, count in self._ngram_counts.get(trigram[start:], {}).items():
                    probabilities[act_id] += count
                probabilities /= self._context_counts[context] + continuation_counts
            log_likelihoods += np.log(probabilities)
        return log_likelihoods


def predict_with_hmm(train: Corpus, test: Corpus) -> list[str]:
    """Decode act bigrams with Viterbi. Unlike the other models, this one reads the whole conversation first."""
    labels, act_ids = _encode_acts(train)
    counts = np.full((len(labels) + 1, len(labels)), 0.1)
    np.add.at(counts, (_get_previous_acts(act_ids, train), np.array(act_ids)), 1)
    transitions = np.log(counts / counts.sum(1, keepdims=True))
    emissions = list(map(TrigramModels(train, act_ids, len(labels)).compute_log_likelihoods, test.iter_tokens()))
    predictions: list[str] = []
    for start, stop in pairwise(test.offsets):
        best_scores = transitions[NO_PREVIOUS_ACT] + emissions[start]
        backpointers = []
        for emission in emissions[start + 1 : stop]:
            path_scores = best_scores[:, None] + transitions[:-1]
            best_scores = path_scores.max(0) + emission
            backpointers.append(path_scores.argmax(0))
        path = [best_scores.argmax()]
        for backpointer in reversed(backpointers):
            path.append(backpointer[path[-1]])
        predictions += [labels[act_id] for act_id in reversed(path)]
    return predictions


def predict_with_forest(train: Corpus, test: Corpus, use_previous_act: bool) -> list[str]:
    """Classify word counts. The previous act is the gold one in training, and the predicted one in testing."""
    labels, act_ids = _encode_acts(train)
    vectorizer = CountVectorizer(analyzer=list, max_features=2000)
    size = len(labels) + 1
    one_hot = sparse.eye_array(size, format="csr") if use_previous_act else sparse.csr_array((size, size))
    word_counts = vectorizer.fit_transform(train.iter_tokens())
    features = sparse.hstack([word_counts, one_hot[_get_previous_acts(act_ids, train)]])
    forest = RandomForestClassifier(100, random_state=0).fit(features, act_ids)
    test_counts = vectorizer.transform(test.iter_tokens())
    predictions_by_previous_act = [
        forest.predict(sparse.hstack([test_counts, one_hot[[previous] * len(test.turns)]])) for previous in range(size)
    ]
    predictions = []
    for start, stop in pairwise(test.offsets):
        act_id = NO_PREVIOUS_ACT
        for turn_index in range(start, stop):
            act_id = predictions_by_previous_act[act_id][turn_index]
            predictions.append(labels[act_id])
    return predictions


def _list_trigrams(tokens: list[str]) -> list[NGram]:
    padded = ["<s>", "<s>", *tokens, "</s>"]
    return list(zip(padded, padded[1:], padded[2:], strict=False))


def _encode_acts(corpus: Corpus) -> tuple[list[str], list[int]]:
    labels = sorted({str(turn.act) for turn in corpus.turns})
    return labels, [labels.index(str(turn.act)) for turn in corpus.turns]


def _get_previous_acts(act_ids: list[int], corpus: Corpus) -> np.ndarray:
    previous_acts = np.roll(act_ids, 1)
    previous_acts[corpus.offsets[:-1]] = NO_PREVIOUS_ACT
    return previous_acts
