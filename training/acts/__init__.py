"""Dialogue act training. Input: a corpus with gold acts. Output: a calibrated `TrainedModel`."""
