"""Trains the starter's act model: teachers label the corpora, and a student learns from noisy copies of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from random import Random

import torch
from torch import Tensor

from training.acts.distillation import WordVectorTrainer, predict_probabilities, sharpen_probabilities
from training.acts.labels import encode_gold_targets
from training.acts.options import ActTrainingOptions
from training.acts.tagset import SHIPPED_DIRECTORY, read_tag_set
from training.acts.train import calibrate_model
from training.data.corpus import Corpus, Turn
from training.data.static_embeddings import StaticEmbeddings
from training.data.text_noise import TEXT_STYLES
from training.optimization.trainer import TrainingConfig
from training.reproduce.acts.starter.corpora import (
    PERMITTED_ACTS,
    read_conversations,
    read_labelled_excerpts,
)
from training.reproduce.acts.starter.synthetic import TurnGenerator
from training.trained_model import TrainedModel

TAGS = read_tag_set(str(SHIPPED_DIRECTORY / "support.yaml"))
ACTS = sorted(TAGS.names)
ROLES = ["agent", "customer"]
# The number of turns that the teachers label in the train split of each corpus.
TURN_COUNTS = {
    "abcd": 60_000,
    "natcs-banking": 24_000,
    "natcs-insurance": 28_000,
    "harper": 8_000,
    "ami": 45_000,
    "multidogo": 16_000,
    "sgd-acts": 24_000,
}
MAX_CONVERSATION_TURNS = 64  # a meeting is split into parts of this length
MAX_SYNTHETIC_CONVERSATION_TURNS = 3
INSERTION_PROBABILITY = 0.08  # of a synthetic turn, before each turn of a support conversation


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The amounts of data and of training."""

    teacher_count: int = 2
    teacher_synthetic_turn_count: int = 8_000
    teacher_config: TrainingConfig = TrainingConfig(epochs=10, min_steps=0, turns_per_step=256)  # noqa: RUF009
    labelled_copy_count: int = 3
    student_synthetic_turn_count: int = 30_000
    student_config: TrainingConfig = TrainingConfig(epochs=3, min_steps=0)  # noqa: RUF009
    corpus_word_count: int = 5000
    vocabulary_size: int = 15_000


@dataclass(frozen=True)
class SoftConversation:
    """Turns with their label probabilities [turns, acts], which are all zeros for an unlabelled turn."""

    turns: Sequence[Turn]
    targets: Tensor


class StarterTrainer:
    """The steps of `recipe`, over the corpora in the directory `root`."""

    def __init__(self, root: Path, recipe: Recipe, embeddings: StaticEmbeddings, seed: int = 0) -> None:
        torch.manual_seed(seed)
        self._recipe = recipe
        self._rng = Random(seed)
        self._corpora = {name: self._read_training_corpus(root, name) for name in TURN_COUNTS}
        self._labelled = _attach_gold_targets(read_labelled_excerpts(root, "train").conversations)
        self._dev = read_labelled_excerpts(root, "dev")
        general_words = [word for word in embeddings.common_words if word.isascii()][: recipe.vocabulary_size]
        self._generator = TurnGenerator(general_words, self._rng)
        combined = Corpus("", [turns for corpus in self._corpora.values() for turns in corpus.conversations])
        words = [*combined.find_common_words(recipe.corpus_word_count), *self._generator.list_words(), *general_words]
        self._trainer = WordVectorTrainer(
            labels=ACTS,
            words=list(dict.fromkeys(words))[: recipe.vocabulary_size],
            roles=ROLES,
            embeddings=embeddings,
            options=ActTrainingOptions(tags=TAGS, seed=seed),
        )

    def train_model(self) -> TrainedModel:
        """Return the calibrated student."""
        teachers = [self.train_teacher() for _ in range(self._recipe.teacher_count)]
        return self.train_student(self.label_corpora(teachers))

    def train_teacher(self) -> TrainedModel:
        """Train on the labelled excerpts and on a new sample of synthetic turns."""
        synthetic = self._generate_conversations(self._recipe.teacher_synthetic_turn_count)
        teacher = self._trainer.train_model(*_concatenate([*self._labelled, *synthetic]), self._recipe.teacher_config)
        calibrate_model(teacher, self._dev, shift_prior=False)
        return teacher

    def label_corpora(self, teachers: list[TrainedModel]) -> list[SoftConversation]:
        """Label the train splits. In a corpus with gold tags, only the acts that a turn's tag permits are kept."""
        conversations = []
        for name, corpus in self._corpora.items():
            probabilities = sharpen_probabilities(predict_probabilities(teachers, corpus))
            if name in PERMITTED_ACTS:
                probabilities = restrict_probabilities(probabilities, corpus, PERMITTED_ACTS[name])
                conversations += _split_targets(corpus, probabilities)
            else:
                conversations += map(self._insert_synthetic_turns, _split_targets(corpus, probabilities))
        return conversations

    def train_student(self, teacher_labelled: list[SoftConversation]) -> TrainedModel:
        """Train on a clean and a noisy copy of all data, and calibrate on both copies of the dev set."""
        recipe = self._recipe
        clean = [*teacher_labelled, *self._labelled * recipe.labelled_copy_count]
        synthetic = self._generate_conversations(recipe.student_synthetic_turn_count)
        corpus, targets = _concatenate([*clean, *map(self._add_noise, clean), *synthetic])
        student = self._trainer.train_model(corpus, targets, recipe.student_config)
        dev = _attach_gold_targets(self._dev.conversations)
        calibrate_model(student, _concatenate([*dev, *map(self._add_noise, dev)])[0], shift_prior=False)
        return student

    def _read_training_corpus(self, root: Path, name: str) -> Corpus:
        conversations = [
            part
            for turns in read_conversations(root, name, "train").values()
            for part in batched(turns, MAX_CONVERSATION_TURNS, strict=False)
        ]
        fraction = TURN_COUNTS[name] / sum(map(len, conversations))
        sample_size = math.ceil(min(1, fraction) * len(conversations))
        return Corpus(name, self._rng.sample(conversations, sample_size))

    def _generate_conversations(self, turn_count: int) -> list[SoftConversation]:
        """Return short conversations of unrelated synthetic turns, half of them with noise."""
        conversations = []
        while turn_count > 0:
            length = self._rng.randint(1, MAX_SYNTHETIC_CONVERSATION_TURNS)
            conversations.append([self._generator.generate_turn() for _ in range(length)])
            turn_count -= length
        labelled = _attach_gold_targets(conversations)
        return [*labelled[::2], *map(self._add_noise, labelled[1::2])]

    def _insert_synthetic_turns(self, conversation: SoftConversation) -> SoftConversation:
        """Teach the rare acts at every position of a conversation."""
        turns = []
        is_original = []
        for turn in conversation.turns:
            if self._rng.random() < INSERTION_PROBABILITY:
                turns.append(self._generator.generate_turn())
                is_original.append(False)
            turns.append(turn)
            is_original.append(True)
        targets = encode_gold_targets(Corpus("", [turns]), ACTS)
        targets[is_original] = conversation.targets
        return SoftConversation(turns, targets)

    def _add_noise(self, conversation: SoftConversation) -> SoftConversation:
        apply_style = self._rng.choice(list(TEXT_STYLES.values()))
        turns = [Turn(apply_style(turn.text, self._rng), turn.speaker, turn.act) for turn in conversation.turns]
        return SoftConversation(turns, conversation.targets)


def restrict_probabilities(
    probabilities: Tensor, corpus: Corpus, permitted_acts: dict[str | None, tuple[str, ...]]
) -> Tensor:
    """Renormalize `probabilities` [turns, ACTS] over the acts that each turn's gold tag permits."""
    mask = torch.tensor([[act in permitted_acts.get(turn.act, ACTS) for act in ACTS] for turn in corpus.turns])
    return (probabilities.log() + mask.log()).softmax(-1)


def _attach_gold_targets(conversations: Sequence[Sequence[Turn]]) -> list[SoftConversation]:
    corpus = Corpus("", conversations)
    return _split_targets(corpus, encode_gold_targets(corpus, ACTS))


def _split_targets(corpus: Corpus, targets: Tensor) -> list[SoftConversation]:
    parts = targets.split([len(turns) for turns in corpus.conversations])
    return [SoftConversation(turns, part) for turns, part in zip(corpus.conversations, parts, strict=True)]


def _concatenate(conversations: list[SoftConversation]) -> tuple[Corpus, Tensor]:
    corpus = Corpus("support conversations", [conversation.turns for conversation in conversations])
    return corpus, torch.cat([conversation.targets for conversation in conversations])
