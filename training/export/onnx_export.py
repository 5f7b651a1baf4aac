"""Converts a trained network to the files of a bundle.

The parameter names and output keys of the `forward` methods here are the stored ONNX input and output names.
"""

import contextlib
import copy
import io
import logging
import warnings

import msgspec
import onnx
import onnxscript.optimizer
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional

from models.bundles.bundle import LEXICON_NAME
from models.features.tokenization import MAX_TOKENS, PAD_ID
from models.networks.acts import ActNetwork
from models.networks.layers import MASK_VALUE, ConvolutionalEncoder
from models.networks.paper.acts import PaperActNetwork
from models.networks.serialization import TaskNetwork, encode_config, get_stored_weights, load_stored_weights
from models.networks.topic_filter import TopicFilter
from training.export.graph_passes import quantize_matmuls, serialize_graph
from training.trained_model import TrainedModel

OPSET_VERSION = 20


class LookupConvolution(nn.Module):
    """A `ConvolutionalEncoder` as one table lookup per kernel position, which is about five times as fast.

    Each table is a product of constant weights, so ONNX Runtime computes it once when it loads the graph.
    """

    def __init__(self, encoder: ConvolutionalEncoder) -> None:
        super().__init__()
        self.embeddings = encoder.token_embedding.weight
        self.bias = encoder.convolution.bias
        vocab_size, embedding_size = self.embeddings.shape
        self.kernels = [
            kernel.T.contiguous() for kernel in encoder.convolution.weight.detach().split(embedding_size, 1)
        ]
        self.padding_bias = MASK_VALUE * (torch.arange(vocab_size) == PAD_ID).unsqueeze(-1)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map `tokens` [B, L] to [B, L, hidden_size]."""
        current_table, *previous_tables = (self.embeddings @ kernel for kernel in self.kernels)
        total = functional.embedding(tokens, current_table + self.bias + self.padding_bias)
        for shift, table in enumerate(previous_tables, 1):
            total = total + functional.embedding(functional.pad(tokens, (shift, -shift), value=PAD_ID), table)
        return total.relu()


class EncodeGraph(nn.Module):
    """The module that is exported as `encode.onnx`."""

    def __init__(self, network: TaskNetwork) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        for name, layer in network.named_modules():
            if isinstance(layer, ConvolutionalEncoder):
                self.network.set_submodule(name, LookupConvolution(layer))

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:
        """Return the features of `tokens` [B, L], and the attention weights if they do not depend on the state."""
        if isinstance(self.network, ActNetwork):
            features, attention = self.network.encode_with_attention(tokens)
            return {"features": features, "attention": attention}
        return {"features": self.network.encode(tokens)}


class StepGraph(nn.Module):
    """The module that is exported as `step.onnx`. It rounds the state to float16, so storing the state is lossless."""

    def __init__(self, network: TaskNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor, speakers: Tensor, state: Tensor) -> dict[str, Tensor]:
        """Process one turn of each conversation."""
        state = state.float()
        if isinstance(self.network, TopicFilter):
            label, confidence, next_state = self.network.predict_turn(features, speakers, state)
        else:
            logits, next_state = self.network.advance(features, speakers, state)
            label = logits.argmax(-1)
            confidence = (logits / self.network.temperature).softmax(-1).amax(-1)
        outputs = {"label": label, "confidence": confidence, "next_state": next_state.half()}
        if isinstance(self.network, PaperActNetwork):
            outputs["attention"] = self.network.compute_attention(features, state)
        return outputs


def export_model(trained: TrainedModel) -> dict[str, bytes]:
    """Return the bundle files of `trained`, by name. Its network is moved to the CPU and rounded to float16 values."""
    network = trained.network.cpu().eval()
    weights = round_weights(network)
    encode_graph, step_graph = _export_graphs(network)
    if trained.tokenizer_json:
        quantize_matmuls(encode_graph)
    trained.info.network_config = encode_config(network.config)
    files = {
        "model.json": msgspec.json.encode(trained.info),
        "weights.safetensors": safetensors.torch.save(weights),
        "encode.onnx": serialize_graph(encode_graph),
        "step.onnx": serialize_graph(step_graph),
    }
    if trained.tokenizer_json:
        files["tokenizer.json"] = trained.tokenizer_json
    files = {f"{trained.task}/{name}": data for name, data in files.items()}
    if trained.lexicon:
        files[LEXICON_NAME] = msgspec.json.encode(trained.lexicon, order="sorted")
    return files


def round_weights(network: TaskNetwork) -> dict[str, Tensor]:
    """Round the weights of `network` to float16 values in place, and return them in their stored form."""
    weights = {
        key: weight.detach().half() if weight.is_floating_point() else weight.detach()
        for key, weight in get_stored_weights(network).items()
    }
    load_stored_weights(network, weights)
    return weights


def _export_graphs(network: TaskNetwork) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """Return the encode graph and the step graph, with dynamic batch size and utterance length."""
    batch_axis = {0: Dim("batch")}
    batch_and_length_axes = batch_axis | {1: Dim("length", min=4, max=MAX_TOKENS)}
    tokens = torch.ones(3, 7, dtype=torch.int32)
    features = network.encode(tokens).detach()
    speakers = torch.zeros(len(tokens), 2, dtype=torch.long)
    state = torch.zeros(len(tokens), network.state_size).half()
    feature_axes = batch_and_length_axes if features.dim() == 3 else batch_axis
    return (
        _export_module(EncodeGraph(network), (tokens,), [batch_and_length_axes]),
        _export_module(StepGraph(network), (features, speakers, state), [feature_axes, batch_axis, batch_axis]),
    )


def _export_module(module: nn.Module, inputs: tuple[Tensor, ...], axes: list[dict[int, Dim]]) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    output_names = list(module.eval()(*inputs))
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            module,
            inputs,
            dynamic_shapes=axes,
            output_names=output_names,
            opset_version=OPSET_VERSION,
            verbose=False,
            optimize=False,
        )
    # These limits fold the transposes of large weights, but not the tables of `LookupConvolution`.
    onnxscript.optimizer.optimize(program.model, input_size_limit=1 << 26, output_size_limit=1 << 12)
    return program.model_proto
