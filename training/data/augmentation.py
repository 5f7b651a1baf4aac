"""Data augmentation for input with unknown words, missing speakers, or no case and punctuation."""

from copy import replace

import regex
import torch
from torch import Tensor

from models.features.speakers import SpeakerTransition
from models.features.tokenization import FIRST_OOV_ID, FIRST_WORD_ID
from training.data.batching import PaddedBatch
from training.data.corpus import Corpus

# Probabilities per span. A span that loses its speakers also loses its roles.
ROLE_DROPOUT = 0.4
SPEAKER_DROPOUT = 0.05
FIRST_SPEAKER_SWAP_PROBABILITY = 0.15

_PUNCTUATION = regex.compile(r"(?!(?<=\w)['’-]\w)\p{P}")  # except apostrophes and hyphens inside a word
_SWAPPED_TRANSITIONS = {
    SpeakerTransition.FIRST_SPEAKER_CONTINUES: SpeakerTransition.OTHER_SPEAKER_CONTINUES,
    SpeakerTransition.OTHER_SPEAKER_CONTINUES: SpeakerTransition.FIRST_SPEAKER_CONTINUES,
    SpeakerTransition.CHANGE_TO_FIRST_SPEAKER: SpeakerTransition.CHANGE_TO_OTHER_SPEAKER,
    SpeakerTransition.CHANGE_TO_OTHER_SPEAKER: SpeakerTransition.CHANGE_TO_FIRST_SPEAKER,
}
_SWAP_TABLE = [int(_SWAPPED_TRANSITIONS.get(transition, transition)) for transition in sorted(SpeakerTransition)]


def strip_text(text: str) -> str:
    """Return `text` in lower case, with spaces in place of punctuation."""
    return _PUNCTUATION.sub(" ", text.lower())


def strip_case_and_punctuation(corpus: Corpus) -> Corpus:
    """Return a lower-case copy of `corpus` without punctuation, like the output of a speech recognizer."""
    conversations = [
        [replace(turn, text=strip_text(turn.text)) for turn in conversation] for conversation in corpus.conversations
    ]
    return Corpus(corpus.name, conversations)


def apply_input_dropout(batch: PaddedBatch, word_dropout: float) -> None:
    """Replace words by out-of-vocabulary IDs with probability `word_dropout`, and perturb the speakers, in place."""
    for tokens in batch.token_buckets:
        is_dropped = (torch.rand_like(tokens, dtype=torch.float) < word_dropout) & (tokens >= FIRST_WORD_ID)
        tokens.copy_(torch.where(is_dropped, torch.randint_like(tokens, FIRST_OOV_ID, FIRST_WORD_ID), tokens))
    _perturb_speakers(batch.speakers)


def _perturb_speakers(speakers: Tensor) -> None:
    role_ids, transitions = speakers.unbind(-1)
    dropout_samples, swap_samples = torch.rand(2, speakers.shape[1], device=speakers.device)
    role_ids.masked_fill_(dropout_samples <= ROLE_DROPOUT, 0)
    swapped = transitions.new_tensor(_SWAP_TABLE)[transitions]
    transitions.copy_(torch.where(swap_samples < FIRST_SPEAKER_SWAP_PROBABILITY, swapped, transitions))
    transitions.masked_fill_(dropout_samples < SPEAKER_DROPOUT, SpeakerTransition.UNKNOWN.value)
