"""Model storage: bundles, the starters and the registry.

Input: a directory, a starter name or a registry URL. Output: checksum-verified `Bundle`s and the current `Routing`.
"""
