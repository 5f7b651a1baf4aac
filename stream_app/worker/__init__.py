"""The worker process: construction (`bootstrap`), the poll loop (`loop`) and periodic jobs (`maintenance`).

Input: `Settings` and Faust's group consumer. Output: calls to the pipeline for each fetch, rebalance and timer.
"""
