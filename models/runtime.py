"""Process-wide performance settings for processes that run inference."""

import gc
import os


def limit_blas_threads() -> None:
    """Default OpenBLAS to one thread. Call this before importing NumPy.

    OpenBLAS otherwise starts one thread per host core, regardless of the container's CPU limit.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def tune_garbage_collector() -> None:
    """Freeze existing objects and raise the collection threshold. Call this after loading models.

    A batch allocates many short-lived objects and few cycles, so frequent collections only add latency.
    """
    gc.freeze()
    gc.set_threshold(50_000)
