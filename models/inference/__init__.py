"""Inference with ONNX Runtime, shared by the worker, the CLI, `Labeler` and evaluation.

Input: utterances, serialized conversation states and a loaded model. Output: labels, closed segments and new states.
"""
