"""Batched execution of one exported network: `encode.onnx` over all turns, then `step.onnx` by time step."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import msgspec
import numpy as np
import onnxruntime

from models.bundles.bundle import Bundle, ModelInfo, Task
from models.errors import TurnstreamError
from models.features.bucketing import Bucket
from models.features.speakers import SpeakerTransition, encode_roles
from models.features.tokenization import MAX_TOKENS, SubwordTokenizer, Tokenizer, Vocabulary
from models.features.word_tokenizer import WordTokenizer
from models.inference.turn_batch import TurnBatch

type Attention = list[tuple[str, float]]  # (token, weight), as in a label's `attention` field
type _Indices = slice | np.ndarray

CALL_COST_IN_TOKENS = 128  # encoding this many tokens of padding costs about as much as one more call
_MAX_CACHED_SPEAKERS = 256
_CONFIDENCE_STEPS = 1e4  # a confidence has four decimal places
_DISABLED_OPTIMIZERS = {"SkipLayerNormFusion"}  # the fused kernel is not vectorized, so it is slower
_STATE_DTYPE = np.dtype("<f2")
_SPEAKER_DTYPE = np.dtype(np.int64)


class _StepInput(msgspec.Struct, gc=False):
    """The encoded turns of one `step.onnx` call."""

    rows: _Indices
    sequence_indices: _Indices
    features: np.ndarray


class Predictions(msgspec.Struct, frozen=True, gc=False):
    """The outputs of one network, by row of the `TurnBatch`."""

    label_ids: list[int]  # one per turn
    confidences: Sequence[float | None]  # one per turn
    hidden_states: list[bytes]  # one per sequence, after its last turn
    attention: Sequence[Attention] = ()  # one per turn, if requested


class OnnxRunner:
    """The ONNX sessions and the tokenizer of the model for one task."""

    def __init__(self, bundle: Bundle, task: Task, info: ModelInfo, shared_vocabulary: Vocabulary) -> None:
        """Load the graphs of `task`. `shared_vocabulary` contains the words of `task`, if it has no other tokenizer."""
        self.info = info
        tokenizer_json = bundle.files.get(f"{task}/tokenizer.json")
        self.tokenizer: Tokenizer
        self._token_id_map = None
        if tokenizer_json:
            self.tokenizer = SubwordTokenizer(tokenizer_json)
        elif lexicon := bundle.read_lexicon(task):
            self.tokenizer = WordTokenizer(info.words, lexicon)
        else:
            self.tokenizer = shared_vocabulary
            if shared_vocabulary.words != info.words:
                self._token_id_map = shared_vocabulary.build_id_map(Vocabulary(info.words))
        self._encode_session = _create_session(bundle, f"{task}/encode.onnx")
        self._step_session = _create_session(bundle, f"{task}/step.onnx")
        features_shape, _, state_shape = (value.shape for value in self._step_session.get_inputs())
        self._feature_size = features_shape[-1]
        self._has_token_features = len(features_shape) == 3  # [batch, tokens, features] instead of [batch, features]
        # The other encoders are cheap, and reduce over tokens in order, so that padding does not change their output.
        self._max_added_padding = 0 if tokenizer_json or self._has_token_features else CALL_COST_IN_TOKENS
        self._state_size = state_shape[-1]
        self._initial_state = np.zeros(self._state_size, _STATE_DTYPE).tobytes()
        self._packed_state_dtype = np.dtype(f"V{len(self._initial_state)}")  # views one state as one bytes object
        self._pack_speaker = lru_cache(_MAX_CACHED_SPEAKERS)(partial(_pack_speaker, info.roles))

    def predict(self, turns: TurnBatch, hidden_states: list[bytes], explain: bool = False) -> Predictions:
        """Run the network over `turns`.

        Args:
            turns: The inputs.
            hidden_states: The state of each sequence before its first turn. Empty bytes start a new context.
            explain: Whether to return attention weights.
        """
        turn_count = len(turns.texts)
        state_buffer = bytearray().join([state or self._initial_state for state in hidden_states])
        states = np.frombuffer(state_buffer, _STATE_DTYPE).reshape(len(hidden_states), self._state_size)
        packed_speakers = b"".join(map(self._pack_speaker, turns.speakers, turns.transitions, strict=True))
        speakers = np.ndarray((turn_count, 2), _SPEAKER_DTYPE, packed_speakers)
        label_ids = np.empty(turn_count, np.int64)
        confidences = np.empty(turn_count, np.float64)
        weights = np.zeros((turn_count, MAX_TOKENS), np.float32) if explain else None

        encode_steps = self._encode_token_features if self._has_token_features else self._encode_turn_features
        for step in encode_steps(turns, weights):
            inputs = {
                "features": step.features,
                "speakers": speakers[step.rows],
                "state": states[step.sequence_indices],
            }
            outputs = _run_session(self._step_session, inputs, step.rows, weights)
            label_ids[step.rows], confidences[step.rows], states[step.sequence_indices] = outputs[:3]

        return Predictions(
            label_ids.tolist(),
            (np.rint(confidences * _CONFIDENCE_STEPS) / _CONFIDENCE_STEPS).tolist(),
            np.frombuffer(state_buffer, self._packed_state_dtype).tolist(),
            () if weights is None else list(map(self._build_attention, turns.texts, weights, strict=True)),
        )

    def _encode_turn_features(self, turns: TurnBatch, weights: np.ndarray | None) -> list[_StepInput]:
        """Return each time step with its features, [turns, features]."""
        buckets = turns.bucket_tokens(self.tokenizer, self._max_added_padding)
        if len(buckets) == 1:
            features = self._encode_bucket(buckets[0], weights)
        else:
            features = np.empty((len(turns.texts), self._feature_size), np.float32)
            for bucket in buckets:
                features[bucket.row_indices] = self._encode_bucket(bucket, weights)
        return [_StepInput(step.rows, step.sequence_indices, features[step.rows]) for step in turns.steps]

    def _encode_token_features(self, turns: TurnBatch, weights: np.ndarray | None) -> Iterator[_StepInput]:
        """Yield each time step, split by padded width, with its features, [turns, tokens, features]."""
        features_by_row: dict[int, np.ndarray] = {}
        for bucket in turns.bucket_tokens(self.tokenizer, self._max_added_padding):
            features_by_row.update(zip(bucket.row_indices, self._encode_bucket(bucket, weights), strict=True))
        for step in turns.steps:
            rows_by_width = defaultdict(list)
            for row in range(step.rows.start, step.rows.stop):
                rows_by_width[len(features_by_row[row])].append(row)
            for row_indices in rows_by_width.values():
                rows = np.array(row_indices)
                sequence_indices = rows - step.rows.start + step.sequence_indices.start
                yield _StepInput(rows, sequence_indices, np.stack([features_by_row[row] for row in row_indices]))

    def _encode_bucket(self, bucket: Bucket, weights: np.ndarray | None) -> np.ndarray:
        token_ids = bucket.token_ids if self._token_id_map is None else self._token_id_map.take(bucket.token_ids)
        return _run_session(self._encode_session, {"tokens": token_ids}, bucket.row_indices, weights)[0]

    def _build_attention(self, text: str, weights: np.ndarray) -> Attention:
        tokens = self.tokenizer.get_tokens(text)
        return [(token, round(float(weight), 4)) for token, weight in zip(tokens, weights, strict=False)]


def _pack_speaker(roles: list[str], speaker: str | None, transition: SpeakerTransition) -> bytes:
    """Return one row of the `speakers` input."""
    return np.array([*encode_roles([speaker], roles), transition], _SPEAKER_DTYPE).tobytes()


def _run_session(
    session: onnxruntime.InferenceSession,
    inputs: dict[str, np.ndarray],
    rows: _Indices | list[int],
    weights: np.ndarray | None,
) -> list[np.ndarray]:
    """Run `session`, and copy its `attention` output, if it has one, into `weights[rows]`."""
    outputs: list[np.ndarray] = session.run(None, inputs)
    if weights is not None and session.get_outputs()[-1].name == "attention":
        weights[rows, : outputs[-1].shape[1]] = outputs[-1]
    return outputs


def _create_session(bundle: Bundle, file_name: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Workers scale by process. A thread pool could also partition a sum by batch size and break batch invariance.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # fatal errors only
    # A graph can reference external weight files. Resolving them under a non-directory prevents it from reading any.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    graph = bundle.get_file(file_name)
    try:
        return onnxruntime.InferenceSession(
            graph, options, ["CPUExecutionProvider"], enable_fallback=False, disabled_optimizers=_DISABLED_OPTIMIZERS
        )
    except Exception as error:  # ONNX Runtime's errors have no common base class
        raise TurnstreamError(f"{file_name} of bundle {bundle.version} does not load: {error}") from None
