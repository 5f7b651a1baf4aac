"""Export. Input: a `TrainedModel`. Output: a bundle with ONNX graphs, weights and a scored model card."""
