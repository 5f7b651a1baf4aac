"""Run experiments and cache each result on disk, so that an interrupted reproduction resumes."""

import hashlib
import multiprocessing
import os
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import torch
from tqdm import tqdm

from models.errors import TurnstreamError
from models.io.atomic import open_atomic

_SOURCE_ROOT = Path(__file__).parent.parent.parent


@dataclass(frozen=True)
class Experiment[Result]:
    """The call `function(directory, **options)`, where `directory` contains one corpus's splits.

    The cached result is decoded into the function's annotated return type.
    """

    function: Callable[..., Result]
    directory: Path
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def cache_key(self) -> str:
        """A name that changes with the code, the function, its options and every corpus directory that is read."""
        directories = [self.directory, *(value for value in self.options.values() if isinstance(value, Path))]
        call = [self.function.__module__, self.function.__qualname__, self.options]
        encoded_call = msgspec.json.encode(call, enc_hook=lambda path: path.name)
        digest = hashlib.sha256(hash_code() + b"".join(map(_hash_directory, directories)) + encoded_call).hexdigest()
        return f"{self.directory.name}-{self.function.__name__}-{digest[:10]}"


@dataclass(frozen=True)
class ExperimentRunner:
    """Runs `job_count` experiments at a time, and caches their results under `output_directory`."""

    output_directory: Path
    job_count: int = 1

    def run_all[Key: Hashable, Result](self, experiments: Mapping[Key, Experiment[Result]]) -> dict[Key, Result]:
        """Run the experiments that have no cached result, and return every result."""
        cache_directory = self.output_directory / "runs"
        cache_directory.mkdir(parents=True, exist_ok=True)
        paths = {key: cache_directory / f"{experiment.cache_key}.json" for key, experiment in experiments.items()}
        pending = {path: experiments[key] for key, path in paths.items() if not path.exists()}
        with tqdm(desc="runs", total=len(paths), initial=len(paths) - len(pending), disable=None) as progress:
            self._run_pending(pending, progress.update)
        return {
            key: msgspec.json.decode(paths[key].read_bytes(), type=get_type_hints(experiment.function)["return"])
            for key, experiment in experiments.items()
        }

    def _run_pending(self, pending: Mapping[Path, Experiment[Any]], on_completed: Callable[[], object]) -> None:
        thread_count = max(1, torch.get_num_threads() // self.job_count)
        if self.job_count == 1:
            for path, experiment in pending.items():
                _run_experiment(experiment, path, thread_count)
                on_completed()
            return
        os.environ["TQDM_DISABLE"] = "1"
        with ProcessPoolExecutor(self.job_count, multiprocessing.get_context("spawn")) as pool:
            futures = [
                pool.submit(_run_in_worker, each, path, thread_count, hash_code()) for path, each in pending.items()
            ]
            for future in as_completed(futures):
                future.result()
                on_completed()


def _run_in_worker(experiment: Experiment[Any], result_path: Path, thread_count: int, expected_digest: bytes) -> None:
    """A spawned process imports the code again, which may no longer be the code that `result_path` is named after."""
    if hash_code() != expected_digest:
        raise TurnstreamError("the source code or an installed package changed during the run; start it again")
    _run_experiment(experiment, result_path, thread_count)


def _run_experiment(experiment: Experiment[Any], result_path: Path, thread_count: int) -> None:
    torch.set_num_threads(thread_count)
    result = experiment.function(experiment.directory, **experiment.options)
    with open_atomic(result_path) as file:
        file.write(msgspec.json.encode(result, enc_hook=lambda numpy_scalar: numpy_scalar.item()))


@cache
def hash_code() -> bytes:
    """Return a digest of the source packages, their data files and the installed versions, as of the first call."""
    versions = sorted({f"{each.name}=={each.version}" for each in distributions()})
    source_digests = [_hash_directory(_SOURCE_ROOT / package) for package in ("models", "training")]
    return hashlib.sha256(b"".join(source_digests) + msgspec.json.encode(versions)).digest()


def _hash_directory(directory: Path) -> bytes:
    """Return a digest of the relative path and the content of every file below `directory`, except bytecode."""
    digest = hashlib.sha256()
    for path in sorted(directory.rglob("*")):
        if path.is_file() and path.parent.name != "__pycache__":
            digest.update(os.fsencode(path.relative_to(directory)) + hashlib.sha256(path.read_bytes()).digest())
    return digest.digest()
