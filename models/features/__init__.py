"""Feature extraction, shared by serving and training.

Input: utterance texts and speaker names. Output: padded token IDs, role IDs and speaker transitions.
"""
