"""Batch jobs. Input: transcripts and keyword lists. Output: model bundles and evaluation reports."""
