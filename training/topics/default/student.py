"""The student: the served network, initialized as the teacher's forward filter and distilled from its posteriors."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.features.tokenization import PAD_ID
from models.features.word_tokenizer import NUMBER_ID, UNKNOWN_ID
from models.networks.topic_filter import SpeakerWeights, TopicFilter, update_belief
from training.topics.default.features import Features
from training.topics.default.teacher import Teacher

NOVEL_WORD_RATE = 0.3  # the share of an unseen subject's words that are not terms, beyond the transcripts' own share
MIN_UNKNOWN_RATE = 0.01
MIN_LENGTH_FACTOR = 0.75  # on longer conversations, distillation scores below the filter that it starts from
MAX_STEPS = 300
MAX_EPOCHS = 10
WINDOW_TURNS = 32
BATCH_TURNS = 1024
MAX_BATCH_WINDOWS = 256
LEARNING_RATE = 0.01
TERM_DROPOUT = 0.15


@torch.no_grad()
def initialize_student(seed_network: TopicFilter, features: Features, teacher: Teacher) -> TopicFilter:
    """Return a network that computes the forward filter of `teacher`."""
    index = features.term_index
    config = replace(
        seed_network.config,
        term_word_count=index.term_word_count,
        pair_count=index.term_count - index.term_word_count,
        pair_slot_count=len(index.pair_rows),
        unlisted_count=teacher.term_weights.shape[1] - features.topic_count,
    )
    network = TopicFilter(config)
    network.seed_encoder = seed_network.seed_encoder
    network.responder_table = seed_network.responder_table
    network.term_index = index
    network.term_weights.copy_(torch.from_numpy(np.hstack([teacher.term_weights, teacher.term_controls])))
    network.term_weights[torch.from_numpy(features.document_frequency == 0)] = 0  # with padding and unknown words
    network.speaker_controls.copy_(torch.from_numpy(teacher.speaker_controls))
    network.evidence_weights.copy_(torch.from_numpy(teacher.evidence_weights))
    _set_novelty(network, max(features.unknown_rate, MIN_UNKNOWN_RATE))
    return network


def _set_novelty(network: TopicFilter, unknown_rate: float) -> None:
    network.term_novelty.fill_(np.log(1 - NOVEL_WORD_RATE))
    network.term_novelty[UNKNOWN_ID] = np.log(1 + NOVEL_WORD_RATE * (1 - unknown_rate) / unknown_rate)
    network.term_novelty[[PAD_ID, NUMBER_ID]] = 0


def distill_student(network: TopicFilter, features: Features, teacher: Teacher, rng: np.random.Generator) -> None:
    """Train `network` to predict the smoothed posteriors of `teacher` from past turns alone."""
    if teacher.length_factor < MIN_LENGTH_FACTOR or not teacher.sample_weights.any():
        return
    starts = np.flatnonzero(features.positions % WINDOW_TURNS == 0)
    lengths = np.diff(starts, append=len(features.positions))
    # Windows are sampled by weight, so that corrections recur often instead of causing large gradients.
    window_weights = np.maximum.reduceat(teacher.sample_weights, starts).astype(float)
    batch_size = int(np.clip(BATCH_TURNS / lengths.mean(), 1, MAX_BATCH_WINDOWS))
    targets = network.merge_unlisted(torch.from_numpy(teacher.posteriors.smoothed))
    step_count = round(min(MAX_STEPS, MAX_EPOCHS * len(starts) / batch_size) * teacher.length_factor)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE * teacher.length_factor**2, eps=1e-5, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.05, max(1, step_count))
    for _ in range(step_count):
        windows = rng.choice(len(starts), batch_size, p=window_weights / window_weights.sum())
        offsets = np.arange(lengths[windows].max())[:, None]
        is_valid = offsets < lengths[windows]
        turns = starts[windows] + np.where(is_valid, offsets, 0)  # [T, B]
        terms = torch.zeros(*turns.shape, network.term_weights.shape[1])
        terms[torch.from_numpy(is_valid)] = _encode_terms_with_dropout(network, features, turns[is_valid], rng)
        probabilities = _filter_windows(network, features, teacher, turns, terms)
        losses = -(targets[turns] * (probabilities + 1e-6).log()).sum(-1)
        optimizer.zero_grad()
        losses[torch.from_numpy(is_valid & (teacher.sample_weights[turns] > 0))].mean().backward()
        torch.nn.utils.clip_grad_norm_(network.speaker_controls, 1.0)
        optimizer.step()
        schedule.step()


def _encode_terms_with_dropout(
    network: TopicFilter, features: Features, turns: np.ndarray, rng: np.random.Generator
) -> Tensor:
    rows = features.terms[turns]
    values = np.where(rng.random(rows.nnz) < TERM_DROPOUT, 0, rows.data / np.float32(1 - TERM_DROPOUT))
    return functional.embedding_bag(
        torch.from_numpy(rows.indices).long(),
        network.term_weights,
        torch.from_numpy(rows.indptr[:-1]).long(),
        mode="sum",
        per_sample_weights=torch.from_numpy(values),
    )


def _filter_windows(
    network: TopicFilter, features: Features, teacher: Teacher, turns: np.ndarray, terms: Tensor
) -> Tensor:
    """Return the label probabilities of `turns` [T, B]. Inside a conversation, the teacher's belief starts a window."""
    speaker_rows = functional.embedding(
        torch.from_numpy(features.is_responder[turns]).long(), network.build_speaker_table()
    )
    scores = network.score_turns(
        torch.from_numpy(features.seed_scores[turns]),
        list(terms.split(network.term_sizes, -1)),
        SpeakerWeights(*speaker_rows.split(1, -1)),
    )
    is_first = features.positions[turns[0], None] == 0
    previous_belief = teacher.posteriors.filtered[turns[0] - 1]
    belief = torch.from_numpy(np.where(is_first, 1 / network.config.state_count, previous_belief))
    beliefs = []
    for log_likelihoods, switch_logit in zip(scores.log_likelihoods, scores.switch_logit, strict=True):
        belief = update_belief(belief, log_likelihoods, switch_logit)
        beliefs.append(belief)
    return network.merge_unlisted(torch.stack(beliefs))
