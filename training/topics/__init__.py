"""Weakly supervised topic training.

Input: a topic list with keywords, and a corpus without gold topics.
Output: a TrainedModel, or suggestions for the topic list.
"""
