import errno
import stat
from pathlib import Path

import pytest

from models.io.atomic import open_atomic, write_directory_atomic, write_file_atomic


@pytest.fixture
def path(tmp_path):
    (tmp_path / "output").write_bytes(b"old")
    return tmp_path / "output"


def test_failed_write_keeps_the_existing_file(path):
    with pytest.raises(RuntimeError, match="interrupted"), open_atomic(path) as file:
        file.write(b"new")
        raise RuntimeError("interrupted")
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_open_atomic_follows_symlinks_and_keeps_permissions(path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    with open_atomic(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert path.read_bytes() == b"new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_existing_file_is_replaced_only_with_overwrite(path):
    with pytest.raises(FileExistsError):
        write_file_atomic(path, b"new", overwrite=False)
    assert path.read_bytes() == b"old"
    write_file_atomic(path, b"new", overwrite=True)
    assert path.read_bytes() == b"new"
    assert list(path.parent.iterdir()) == [path]


def test_failed_directory_replacement_restores_the_existing_directory(tmp_path, monkeypatch):
    directory = tmp_path / "parent" / "output"
    write_directory_atomic(directory, {"old.txt": b"old"}, overwrite=False)
    rename = Path.rename

    def fail_on_new_directory(source, target):
        if (source / "new.txt").exists():
            raise OSError(errno.EIO, "injected failure")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_on_new_directory)
    with pytest.raises(OSError, match="injected failure"):
        write_directory_atomic(directory, {"new.txt": b"new"}, overwrite=True)
    assert (directory / "old.txt").read_bytes() == b"old"
    assert list(directory.parent.iterdir()) == [directory]
