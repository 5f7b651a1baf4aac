"""The inputs of the networks for a batch of turn sequences, in time-major order, as in PyTorch's `PackedSequence`."""

from collections.abc import Sequence

import msgspec

from models.features.bucketing import Bucket, bucket_by_length
from models.features.speakers import SpeakerTransition
from models.features.tokenization import PieceTokenizer, Tokenizer, encode_with_shared_split
from models.records.utterance import Utterance

# Sized so that the working set of one ONNX call fits in the L2 cache.
MAX_TOKENS_PER_CALL = 1536
MAX_TURNS_PER_CALL = 256


class Turn(msgspec.Struct, gc=False):
    """An utterance with text, and its index in the engine's input."""

    utterance: Utterance
    utterance_index: int
    text: str
    transition: SpeakerTransition


class TimeStep(msgspec.Struct, gc=False):
    """Turns that have the same position in their sequences, and can therefore run in one call."""

    rows: slice
    sequence_indices: slice


class TurnBatch:
    """One row per turn. `sequences` must be in descending order of length, so that each position has a prefix of them.

    Attributes:
        first_rows: By position. Turn `position` of sequence `index` is in row `first_rows[position] + index`.
        steps: The calls in execution order, each with at most `MAX_TURNS_PER_CALL` turns.
    """

    def __init__(self, sequences: Sequence[Sequence[Turn]], piece_tokenizers: Sequence[PieceTokenizer]) -> None:
        self.first_rows: list[int] = []
        self.steps: list[TimeStep] = []
        turns: list[Turn] = []
        sequence_count = len(sequences)
        for position in range(len(sequences[0])):
            while len(sequences[sequence_count - 1]) <= position:
                sequence_count -= 1
            first_row = len(turns)
            self.first_rows.append(first_row)
            turns += [sequence[position] for sequence in sequences[:sequence_count]]
            for start in range(0, sequence_count, MAX_TURNS_PER_CALL):
                stop = min(sequence_count, start + MAX_TURNS_PER_CALL)
                self.steps.append(TimeStep(slice(first_row + start, first_row + stop), slice(start, stop)))
        self.texts = [turn.text for turn in turns]
        self.speakers = [turn.utterance.speaker for turn in turns]
        self.transitions = [turn.transition for turn in turns]
        self._rows_by_tokenizer = encode_with_shared_split(piece_tokenizers, self.texts)

    def bucket_tokens(self, tokenizer: Tokenizer, max_added_padding: int) -> list[Bucket]:
        """Return the texts' token IDs, bucketed by `bucket_by_length`."""
        rows = (
            self._rows_by_tokenizer[tokenizer]
            if isinstance(tokenizer, PieceTokenizer)
            else tokenizer.encode_batch(self.texts)
        )
        return bucket_by_length(rows, MAX_TOKENS_PER_CALL, max_added_padding)
