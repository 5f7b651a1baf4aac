"""Test support: generated input, real servers and workers, and assertions on their output."""
