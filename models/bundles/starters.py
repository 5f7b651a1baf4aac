"""Access to the pretrained bundles that ship in the package."""

from pathlib import Path

from models.bundles.bundle import MANIFEST_NAME, Bundle, read_bundle

STARTERS_DIRECTORY = Path(__file__).parent.parent / "starters"


def list_starters() -> list[str]:
    """Return the sorted names of the starters."""
    return sorted(manifest.parent.name for manifest in STARTERS_DIRECTORY.glob(f"*/{MANIFEST_NAME}"))


def load_starter(name: str) -> Bundle:
    """Read and verify the starter `name`."""
    # Unlike `load_bundle`, this follows symbolic links, because installers may link package files from their cache.
    return read_bundle(lambda file_name: (STARTERS_DIRECTORY / name / file_name).read_bytes(), name)
