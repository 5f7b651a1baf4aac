"""Corpus directories in; resumable experiments, Markdown tables and plots out."""
