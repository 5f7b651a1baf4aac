"""Locate corpora and their splits on disk."""

from collections.abc import Iterable
from pathlib import Path

from models.errors import TurnstreamError


def find_split(directory: Path, split: str) -> str:
    """Return the file or directory named after `split`. Switchboard's download calls its dev split `val`."""
    stems = ("dev", "val") if split == "dev" else (split,)
    paths = sorted(path for path in directory.iterdir() if path.name.partition(".")[0] in stems)
    if not paths:
        raise TurnstreamError(f"{directory} has no {split} split: add {split}.jsonl.gz or a directory named {split}")
    return str(paths[0])


def find_corpora(root: Path, names: Iterable[str]) -> dict[str, Path]:
    """Return the directory of each corpus in `names` that `root` contains, after checking its splits."""
    names = list(names)
    directories = {name: root / name for name in names if (root / name).is_dir()}
    if not directories:
        raise TurnstreamError(f"{root} contains none of the directories {', '.join(names)}")
    for directory in directories.values():
        for split in ("train", "dev", "test"):
            find_split(directory, split)
    return directories
