"""The shared training loop. Input: a network, an encoded corpus and targets. Output: trained weights, and logits."""
