"""The networks in eager torch, with the engine's length buckets and time-step schedule."""

import numpy as np
import torch

from models.features.bucketing import bucket_by_length
from models.features.speakers import encode_roles
from models.inference.onnx_runner import Predictions
from training.trained_model import load_trained_model

MAX_TOKENS_PER_CALL = 4096


class EagerRunner:
    """A replacement for `OnnxRunner`."""

    def __init__(self, bundle, task):
        trained = load_trained_model(bundle, task)
        self.info = trained.info
        self._network = trained.network
        self._tokenizer = trained.build_tokenizer()
        self._initial_state = bytes(2 * trained.network.state_size)

    @torch.inference_mode()
    def predict(self, turns, hidden_states, explain=False):
        network = self._network
        buckets = bucket_by_length(self._tokenizer.encode_batch(turns.texts), MAX_TOKENS_PER_CALL)
        order = np.argsort([index for bucket in buckets for index in bucket.row_indices])
        features = torch.cat([network.encode(torch.tensor(bucket.token_ids)) for bucket in buckets])[order]
        speakers = torch.tensor([encode_roles(turns.speakers, self.info.roles), turns.transitions]).T
        state_buffer = np.frombuffer(bytearray().join(each or self._initial_state for each in hidden_states), "<f2")
        state = torch.from_numpy(state_buffer.reshape(len(hidden_states), -1))
        logits = torch.empty(len(turns.texts), len(self.info.labels))
        for step in turns.steps:
            [logits[step.rows]], state[step.sequence_indices] = network.step(
                features[None, step.rows], speakers[None, step.rows], state[step.sequence_indices].float()
            )
        confidences, label_ids = (logits / network.temperature).softmax(-1).max(-1)
        new_states = state_buffer.view(f"V{len(self._initial_state)}").tolist()
        return Predictions(label_ids.tolist(), confidences.tolist(), new_states)
