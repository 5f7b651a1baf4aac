"""Passes over exported ONNX graphs: metadata removal, float16 storage and int8 quantization."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MAX_FLOAT32_ELEMENTS = 1024  # a larger initializer is stored as float16 if that is lossless
MIN_QUANTIZED_DIMENSION = 64
# Without VNNI, x86 adds pairs of 8-bit products in 16 bits. Weights up to this magnitude cannot overflow that sum.
MAX_QUANTIZED_WEIGHT = 64


def serialize_graph(model: onnx.ModelProto) -> bytes:
    """Remove the metadata of `model`, convert its large weights to float16 in place, and serialize it."""
    _strip_metadata(model)
    _store_weights_as_float16(model.graph)
    return bytes(model.SerializeToString())


def quantize_matmuls(model: onnx.ModelProto) -> None:
    """Replace each MatMul by a large constant matrix with an int8 MatMul, in place.

    Inputs are quantized per row. ONNX Runtime's quantizer uses one scale per tensor, which would make a label depend
    on the other utterances in its batch.
    """
    graph = model.graph
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    weights = {
        tensor.name: tensor
        for tensor in graph.initializer
        if len(tensor.dims) == 2 and min(tensor.dims) >= MIN_QUANTIZED_DIMENSION
    }
    constants: dict[str, np.ndarray] = {
        "q.last_axis": np.array([-1]),
        "q.step": np.array(1 / 127, np.float32),
        "q.epsilon": np.array(1e-12, np.float32),
        "q.one": np.array(1, np.float32),
        "q.zero_point": np.array(128, np.uint8),
    }
    nodes = []
    quantized_inputs = set()
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in weights:
            nodes.append(node)
            continue
        input_name, weight_name = node.input
        constants |= _quantize_weight(weights[weight_name])
        if input_name not in quantized_inputs:
            quantized_inputs.add(input_name)
            nodes += _build_row_quantization(input_name)
        nodes += _build_int8_matmul(input_name, weight_name, node.output[0])
    used_names = {name for node in nodes for name in node.input}
    initializers = [tensor for tensor in graph.initializer if tensor.name in used_names]
    initializers += [numpy_helper.from_array(values, name) for name, values in constants.items() if name in used_names]
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, initializers, value_info=graph.value_info)
    )


def _strip_metadata(model: onnx.ModelProto) -> None:
    """Remove the exporter's stack traces, which contain file paths of the training machine."""
    graph = model.graph
    for message in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        message.ClearField("metadata_props")
        message.ClearField("doc_string")


def _store_weights_as_float16(graph: onnx.GraphProto) -> None:
    """Store each large weight as float16 followed by a Cast, which ONNX Runtime folds when it loads the graph."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype != np.float32 or values.size <= MAX_FLOAT32_ELEMENTS:
            continue
        rounded = values.astype(np.float16)
        if (rounded == values).all():
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(rounded, f"{name}.half"))
            graph.node.insert(0, _make_node("Cast", [tensor.name], name, to=TensorProto.FLOAT))


def _quantize_weight(tensor: TensorProto) -> dict[str, np.ndarray]:
    """Return the per-column scales and the int8 values of `tensor`, by initializer name."""
    values = numpy_helper.to_array(tensor)
    scale = np.maximum(np.abs(values).max(0), 1e-12) / MAX_QUANTIZED_WEIGHT
    return {f"{tensor.name}.scale": scale, f"{tensor.name}.quantized": np.round(values / scale).astype(np.int8)}


def _build_row_quantization(name: str) -> list[onnx.NodeProto]:
    """Return nodes that compute the per-row scales and the uint8 values of the tensor `name`."""
    return [
        _make_node("Abs", [name], f"{name}.abs"),
        _make_node("ReduceMax", [f"{name}.abs", "q.last_axis"], f"{name}.max"),
        _make_node("Mul", [f"{name}.max", "q.step"], f"{name}.step"),
        _make_node("Add", [f"{name}.step", "q.epsilon"], f"{name}.scale"),
        _make_node("Div", [name, f"{name}.scale"], f"{name}.scaled"),
        _make_node("QuantizeLinear", [f"{name}.scaled", "q.one", "q.zero_point"], f"{name}.quantized"),
    ]


def _build_int8_matmul(input_name: str, weight_name: str, output_name: str) -> list[onnx.NodeProto]:
    inputs = [f"{input_name}.quantized", f"{weight_name}.quantized", "q.one", f"{weight_name}.scale", "q.zero_point"]
    return [
        _make_node("MatMulIntegerToFloat", inputs, f"{output_name}.unscaled", domain="com.microsoft"),
        _make_node("Mul", [f"{output_name}.unscaled", f"{input_name}.scale"], output_name),
    ]


def _make_node(operator: str, inputs: list[str], output: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(operator, inputs, [output], **attributes)
