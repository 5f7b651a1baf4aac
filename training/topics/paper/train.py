"""Algorithm 2 of Takanobu et al.: pre-train on noisy labels, then alternate self-training and policy gradient."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from models.bundles.bundle import ModelInfo
from models.features.tokenization import FIRST_WORD_ID, Vocabulary, tokenize
from models.networks.paper.topics import PaperTopicNetwork, PaperTopicNetworkConfig
from training.data.batching import EncodedCorpus, Span
from training.data.corpus import Corpus
from training.data.keywords import KeywordMatches, match_keywords, subsample_corpus, validate_matches
from training.data.static_embeddings import NO_EMBEDDINGS, StaticEmbeddings
from training.data.topic_list import Topic
from training.topics.paper.embeddings import EMBEDDING_SIZE, WordEmbeddings
from training.topics.paper.episodes import RepresentedCorpus, predict_labels, sample_batches
from training.topics.paper.hlstm import HLSTMTrainer
from training.topics.paper.noisy_labels import assign_keyword_labels, assign_noisy_labels, count_deciding_keywords
from training.topics.paper.reinforce import INVERSE_TEMPERATURE, PolicyTrainer
from training.topics.paper.rewards import DEFAULT_REWARDS, RewardWeights
from training.topics.paper.validation import RoundScores, find_best_round, score_round
from training.trained_model import TrainedModel, create_card

MAX_TURNS = 60_000
MAX_EPISODE_TURNS = 64  # a longer conversation is split, which bounds the size of a batch
MAX_WORDS = 8000
MAX_VALIDATION_CONVERSATIONS = 300
VALIDATION_DIVISOR = 5  # at most one conversation in this many is held out
WORD_VECTOR_NORM = 3.0
TURNS_PER_STEP = 256
MIN_REFINEMENT_ROUNDS = 4  # on a small corpus, the first rounds can be too short to change a label
MAX_REFINEMENT_ROUNDS = 15
CONVERGENCE_CHANGE_RATIO = 0.005


class Duration(NamedTuple):
    """A stage lasts `epochs`. For a small corpus it is extended towards `min_steps`, up to `max_epochs`."""

    epochs: int
    min_steps: int
    max_epochs: int


PRETRAINING_DURATION = Duration(epochs=2, min_steps=200, max_epochs=20)
ROUND_DURATION = Duration(epochs=1, min_steps=120, max_epochs=10)


@dataclass(frozen=True)
class RefinementConfig:
    """The settings that the ablations vary. None of them affects pre-training."""

    rewards: RewardWeights = DEFAULT_REWARDS
    discount: float = 0.7  # the rewards of distant turns add more variance than signal
    keyword_loss_weight: float = 1


DEFAULT_REFINEMENT = RefinementConfig()


class PreparedCorpus(NamedTuple):
    """The inputs of a corpus that are constant after pre-training."""

    spans: list[Span]
    utterance_vectors: Tensor  # [turns, hidden_size]
    keyword_counts: Tensor  # [turns, topics]


class PaperTrainer:
    """One training run, on the CPU. Each stage is a method, so that `reproduce` can score the model between stages."""

    def __init__(
        self, corpus: Corpus, topics: list[Topic], seed: int, pretrained: StaticEmbeddings | None = None
    ) -> None:
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        matches = match_keywords(topics, _split_long_conversations(corpus))
        validate_matches(matches)
        sample = subsample_corpus(matches, seed, max_turns=MAX_TURNS).corpus
        self._training_matches, self._validation_matches = (
            match_keywords(topics, part, matches.lexicon) for part in _hold_out_conversations(sample, self._rng)
        )
        words = corpus.find_common_words(MAX_WORDS)
        keyword_tokens = [token for topic in topics for keyword in topic.keywords for token in tokenize(keyword)]
        self.embeddings = WordEmbeddings(list(dict.fromkeys(words + keyword_tokens)), sample, pretrained)
        self._vocabulary = Vocabulary(words)

        torch.manual_seed(seed)
        self.network = _build_network(self.embeddings.vectors[: len(words)], len(topics))
        self._hlstm_trainer = HLSTMTrainer(self.network)
        self._policy_trainer = PolicyTrainer(self.network.policy)
        self.rounds: list[RoundScores] = []

        settings = {"method": "paper", "embeddings": pretrained.name if pretrained else NO_EMBEDDINGS, "seed": seed}
        card = create_card(corpus, settings)
        keywords = {topic.name: topic.keywords for topic in topics}
        info = ModelInfo(card=card, network_config={}, labels=[*keywords], roles=[], words=words, keywords=keywords)
        self.trained_model = TrainedModel("topics", self.network, info)

    def train(self) -> TrainedModel:
        """Run every stage and return the model."""
        self.pretrain()
        for _ in tqdm(self.refine(), "refining", unit=" rounds", disable=None):
            pass
        return self.trained_model

    def pretrain(self) -> None:
        """Train the HLSTM, and then the policy, on the noisy labels (steps 1 and 2)."""
        labels = torch.from_numpy(assign_noisy_labels(self._training_matches, self.embeddings))
        encoded_corpus = EncodedCorpus(self._training_matches.corpus, self._vocabulary, roles=[])
        batches = self._sample_batches(encoded_corpus.spans, PRETRAINING_DURATION)
        self._hlstm_trainer.pretrain(encoded_corpus, labels, tqdm(batches, "pre-training", unit=" steps", disable=None))
        self._training_data = self.prepare_corpus(self._training_matches)
        self._validation_data = self.prepare_corpus(self._validation_matches)
        batches = self._sample_batches(encoded_corpus.spans, PRETRAINING_DURATION)
        self._policy_trainer.pretrain(self._represent_corpus(self._training_data), labels, batches)

    def refine(self, config: RefinementConfig = DEFAULT_REFINEMENT) -> Iterator[RoundScores]:
        """Run steps 3 to 7 after `pretrain`, and yield after each round. Then restore the best round's weights."""
        torch.manual_seed(self._seed)
        keyword_labels = torch.from_numpy(assign_keyword_labels(self._training_matches))
        training = self._represent_corpus(self._training_data)
        validation_labels = self.predict_policy_labels(self._validation_data)
        self.rounds = [score_round(self._represent_corpus(self._validation_data), validation_labels, validation_labels)]
        best_weights = deepcopy(self.network.state_dict())
        for round_number in range(1, MAX_REFINEMENT_ROUNDS + 1):
            labels = predict_labels(self.network.policy, training)  # step 3
            batches = self._sample_batches(training.spans, ROUND_DURATION)
            vectors = self._training_data.utterance_vectors
            self._hlstm_trainer.refine(vectors, labels, keyword_labels, config.keyword_loss_weight, batches)  # step 4
            training = self._represent_corpus(self._training_data)  # step 5
            batches = self._sample_batches(training.spans, ROUND_DURATION)
            self._policy_trainer.reinforce(training, config.rewards, config.discount, batches)  # step 6

            validation = self._represent_corpus(self._validation_data)
            previous_labels = validation_labels
            validation_labels = predict_labels(self.network.policy, validation)
            scores = score_round(validation, validation_labels, previous_labels)
            self.rounds.append(scores)
            if find_best_round(self.rounds) == round_number:
                best_weights = deepcopy(self.network.state_dict())
            yield scores
            if round_number >= MIN_REFINEMENT_ROUNDS and scores.change_ratio < CONVERGENCE_CHANGE_RATIO:  # step 7
                break
        self.network.load_state_dict(best_weights)
        self.trained_model.info.card.settings |= asdict(config.rewards) | {"round": find_best_round(self.rounds)}

    def prepare_corpus(self, matches: KeywordMatches) -> PreparedCorpus:
        """Encode the corpus of `matches` with the word level of the HLSTM, which only `pretrain` changes."""
        encoded_corpus = EncodedCorpus(matches.corpus, self._vocabulary, roles=[])
        vectors = self._hlstm_trainer.encode_utterances(encoded_corpus)
        return PreparedCorpus(encoded_corpus.spans, vectors, torch.from_numpy(count_deciding_keywords(matches)))

    def predict_hlstm_labels(self, corpus: PreparedCorpus) -> Tensor:
        """Return each turn's topic index from the HLSTM, without the policy."""
        return self._hlstm_trainer.topic_head(self._represent_corpus(corpus).hidden).argmax(-1)

    def predict_policy_labels(self, corpus: PreparedCorpus) -> Tensor:
        """Return each turn's topic index from the whole network."""
        return predict_labels(self.network.policy, self._represent_corpus(corpus))

    def _represent_corpus(self, corpus: PreparedCorpus) -> RepresentedCorpus:
        hidden = self._hlstm_trainer.represent_turns(corpus.utterance_vectors, corpus.spans)
        return RepresentedCorpus(corpus.spans, hidden, corpus.keyword_counts)

    def _sample_batches(self, spans: list[Span], duration: Duration) -> list[list[Span]]:
        steps_per_epoch = math.ceil(sum(span.length for span in spans) / TURNS_PER_STEP)
        min_steps = min(duration.min_steps, duration.max_epochs * steps_per_epoch)
        return sample_batches(spans, TURNS_PER_STEP, max(duration.epochs * steps_per_epoch, min_steps), self._rng)


def _split_long_conversations(corpus: Corpus) -> Corpus:
    episodes = [part for turns in corpus.conversations for part in batched(turns, MAX_EPISODE_TURNS, strict=False)]
    return Corpus(corpus.name, episodes)


def _hold_out_conversations(corpus: Corpus, rng: np.random.Generator) -> tuple[Corpus, Corpus]:
    """Return the training and the validation conversations. A corpus too small to split serves as both."""
    order = rng.permutation(len(corpus.conversations))
    validation_count = min(MAX_VALIDATION_CONVERSATIONS, len(order) // VALIDATION_DIVISOR)
    if not validation_count:
        return corpus, corpus
    return corpus.select_conversations(order[validation_count:]), corpus.select_conversations(order[:validation_count])


def _build_network(word_vectors: np.ndarray, topic_count: int) -> PaperTopicNetwork:
    config = PaperTopicNetworkConfig(
        vocab_size=FIRST_WORD_ID + len(word_vectors),
        num_labels=topic_count,
        embedding_size=EMBEDDING_SIZE,
        hidden_size=100,
        dropout=0.1,
        max_pooling=True,
        policy_hidden_size=100,
    )
    network = PaperTopicNetwork(config)
    network.token_embedding.weight.data[FIRST_WORD_ID:] = WORD_VECTOR_NORM * torch.from_numpy(word_vectors)
    network.temperature.fill_(1 / INVERSE_TEMPERATURE)
    return network
