"""The method of Takanobu et al. (2018): noisy labels, a hierarchical LSTM (HLSTM) and policy gradient.

Input: a corpus and a topic list.
Output: a TrainedModel.
"""
