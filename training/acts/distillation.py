"""Learning from unlabelled transcripts: teachers label them, and a student is trained on their probabilities."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from training.acts.initialization import build_untrained_model
from training.acts.labels import encode_gold_targets
from training.acts.linear_teacher import train_linear_teacher
from training.acts.options import ActTrainingOptions
from training.acts.presets import PRESETS
from training.acts.train import calibrate_model, collect_labels, encode_corpus, fit_model, split_corpus
from training.acts.word_vectors import attach_word_vectors, supports_word_vectors
from training.data.corpus import Corpus
from training.data.static_embeddings import StaticEmbeddings
from training.optimization.forward import predict_corpus
from training.optimization.trainer import TrainingConfig
from training.trained_model import TrainedModel

MAX_UNLABELLED_TURNS = 100_000
SHARPENING_TEMPERATURE = 0.5
MAX_LINEAR_SHARE = 0.6
MAX_LINEAR_LABELS = 5000  # with more labelled turns, only networks teach
GOLD_WEIGHT = 3  # of a labelled turn in the loss, relative to one that the teachers labelled
STUDENT_CONFIG = TrainingConfig(min_steps=500, word_dropout=0.15)


@dataclass(frozen=True, kw_only=True)
class WordVectorTrainer:
    """Trains models that share their labels, vocabulary and roles, with word vectors from `embeddings`."""

    labels: list[str]
    words: list[str]
    roles: list[str]
    embeddings: StaticEmbeddings | None
    options: ActTrainingOptions

    def train_model(self, corpus: Corpus, targets: Tensor, config: TrainingConfig) -> TrainedModel:
        """Return an uncalibrated model that is trained on the label weights `targets` [turns, labels]."""
        model = build_untrained_model(corpus, self.labels, self.options, roles=self.roles, words=self.words)
        context: AbstractContextManager[None] = nullcontext()
        if self.embeddings and supports_word_vectors(model):
            context = attach_word_vectors(model, self.embeddings, keep_weights=bool(self.options.parent))
            model.info.card.settings["embeddings"] = self.embeddings.name
        if model.tokenizer_json:
            config = PRESETS["accurate"].training_config
        with context:
            fit_model(model, corpus, targets, config, self.options.seed)
        return model


def predict_probabilities(models: Sequence[TrainedModel], corpus: Corpus) -> Tensor:
    """Return the mean calibrated label probabilities [turns, labels] of `models`, which share their vocabulary."""
    encoded = encode_corpus(models[0], corpus)
    logits = [predict_corpus(model.network, encoded) / model.network.temperature.item() for model in models]
    return torch.stack(logits).softmax(-1).mean(0)


def sharpen_probabilities(probabilities: Tensor) -> Tensor:
    """Move probability to the likeliest labels, so that the student learns a decision boundary between them."""
    return (probabilities.log() / SHARPENING_TEMPERATURE).softmax(-1)


def train_with_unlabelled(
    corpus: Corpus,
    unlabelled: Corpus,
    dev: Corpus | None,
    embeddings: StaticEmbeddings | None,
    options: ActTrainingOptions,
) -> TrainedModel:
    """Train teachers on `corpus`, then a student on its labels and on the teachers' for every other turn."""
    torch.manual_seed(options.seed)
    combined = Corpus(corpus.name, [*corpus.conversations, *_sample_corpus(unlabelled, options.seed).conversations])
    trainer = WordVectorTrainer(
        labels=collect_labels(corpus, dev, options.tags),
        words=combined.find_common_words(PRESETS["default"].max_words),
        roles=combined.find_roles(),
        embeddings=embeddings,
        options=options,
    )
    gold_targets = encode_gold_targets(combined, trainer.labels)
    probabilities = predict_probabilities(_train_teachers(trainer, corpus, dev), combined)
    targets = sharpen_probabilities(_add_linear_teacher(probabilities, combined, gold_targets))
    targets = torch.where(gold_targets.any(1, keepdim=True), GOLD_WEIGHT * gold_targets, targets)
    student = trainer.train_model(combined, targets, STUDENT_CONFIG)
    student.info.card.settings["model_labelled_utterances"] = int((~gold_targets.any(1)).sum())
    if dev:
        calibrate_model(student, dev, shift_prior=True)
    else:  # the teachers were calibrated, so undoing the sharpening calibrates the student
        student.network.temperature.fill_(1 / SHARPENING_TEMPERATURE)
    return student


def _train_teachers(trainer: WordVectorTrainer, corpus: Corpus, dev: Corpus | None) -> list[TrainedModel]:
    """Return a teacher trained on all of `corpus`. Without `dev`, a second one holds out turns for calibration."""

    def train_teacher(source: Corpus) -> TrainedModel:
        targets = encode_gold_targets(source, trainer.labels)
        return trainer.train_model(source, targets, PRESETS["default"].training_config)

    teacher = train_teacher(corpus)
    if dev:
        calibrate_model(teacher, dev, shift_prior=True)
        return [teacher]
    train_split, dev_split = split_corpus(corpus)
    calibrated = train_teacher(train_split)
    calibrate_model(calibrated, dev_split, shift_prior=False)
    teacher.network.temperature = calibrated.network.temperature
    return [teacher, calibrated]


def _add_linear_teacher(probabilities: Tensor, corpus: Corpus, gold_targets: Tensor) -> Tensor:
    """Return the geometric mean of `probabilities` and a linear teacher's, whose share falls with more labels."""
    share = MAX_LINEAR_SHARE * (1 - int(gold_targets.any(1).sum()) / MAX_LINEAR_LABELS)
    if share <= 0:
        return probabilities
    linear = train_linear_teacher(corpus, gold_targets.numpy()).predict_log_probabilities(corpus)
    return ((1 - share) * probabilities.log() + share * torch.from_numpy(linear).float()).softmax(-1)


def _sample_corpus(corpus: Corpus, seed: int) -> Corpus:
    """Return random conversations of `corpus`, up to the one that reaches `MAX_UNLABELLED_TURNS`."""
    order = np.random.default_rng(seed).permutation(len(corpus.conversations))
    count = np.searchsorted(np.diff(corpus.offsets)[order].cumsum(), MAX_UNLABELLED_TURNS) + 1
    return corpus.select_conversations(order[:count].tolist())
