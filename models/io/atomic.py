"""Atomic writes: output is staged at a temporary sibling path and then renamed, so readers never see part of it."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from models.errors import TurnstreamError


def check_output_is_not_input(output_path: Path | None, input_path: str) -> None:
    """Raise `TurnstreamError` if `output_path` is the file `input_path`, or an existing file under that directory."""
    if not (output_path and output_path.is_file() and Path(input_path).exists()):
        return
    if any(path.samefile(input_path) for path in (output_path, *output_path.resolve().parents)):
        raise TurnstreamError(f"{output_path} is also input and would be overwritten; choose another output path")


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a user's output file, which replaces `path` only if the block succeeds.

    Symbolic links are followed, and an existing file keeps its permissions. An `OSError` is raised as
    `TurnstreamError`.
    """
    # A device or pipe, such as /dev/null, must be written directly and never replaced.
    is_special_file = path.exists() and not path.is_file()
    try:
        with path.open("wb") if is_special_file else _open_staged_file(path.resolve(), overwrite=True) as file:
            if path.is_file():
                os.fchmod(file.fileno(), path.stat().st_mode)
            yield file
    except OSError as error:
        raise TurnstreamError(f"cannot write {path}: {error.strerror}") from None


def write_file_atomic(path: Path, data: bytes, *, overwrite: bool) -> None:
    """Write and fsync `data`, creating parent directories.

    Raises:
        FileExistsError: `path` exists and `overwrite` is false. Of concurrent writers, exactly one succeeds.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with _open_staged_file(path, overwrite=overwrite) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_directory_atomic(directory: Path, files: Mapping[str, bytes], *, overwrite: bool) -> None:
    """Create `directory` and its parents, with `files` keyed by relative path. Symbolic links are followed.

    Raises:
        OSError: The write failed, or `directory` is not empty and `overwrite` is false.
    """
    directory = directory.resolve()
    temporary_directory = _build_temporary_path(directory)
    try:
        for name, data in files.items():
            path = temporary_directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        if overwrite and directory.is_dir():
            _replace_directory(temporary_directory, directory)
        else:
            temporary_directory.rename(directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


@contextmanager
def _open_staged_file(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    temporary_path = _build_temporary_path(path)
    try:
        with temporary_path.open("wb") as file:
            yield file
        if overwrite:
            temporary_path.replace(path)
        else:
            path.hardlink_to(temporary_path)  # unlike rename(2), link(2) fails if the target exists
    finally:
        temporary_path.unlink(missing_ok=True)


def _replace_directory(source: Path, target: Path) -> None:
    """Move `target` aside first, because rename(2) cannot replace a non-empty directory."""
    backup = target.rename(_build_temporary_path(target))
    try:
        source.rename(target)
    except OSError:
        backup.rename(target)
        raise
    shutil.rmtree(backup)


def _build_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}")
