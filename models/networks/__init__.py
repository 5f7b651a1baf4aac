"""The PyTorch networks. Input: token IDs, speakers and conversation state. Output: logits and the next state.

Training runs these modules. Serving runs the ONNX graphs that are exported from them and never imports this package.
In tensor shapes, T is the number of turns, B the batch size and L the padded length of an utterance in tokens.
"""
