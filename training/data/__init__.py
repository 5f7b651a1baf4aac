"""Training data. Input: transcript files and keyword lists. Output: corpora, keyword matches and padded batches."""
