"""Metrics, probes and logs.

Input: batch counts, partition positions and errors from the worker. Output: `/metrics`, `/healthz`, `/readyz` and log
lines, none of which contain utterance text.
"""
