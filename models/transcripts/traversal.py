"""Expansion of an input path into the files to read: a file, a directory or a ZIP archive."""

import os
import posixpath
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BufferedIOBase, BufferedReader
from pathlib import Path, PurePath
from typing import cast

import regex

from models.errors import TurnstreamError
from models.transcripts.detection import STDIN_PATH, ZIP_MAGIC, split_extension
from models.transcripts.streams import check_compression_method, check_compression_ratio

# Hidden files, Spark and archiver metadata, Excel lock files and SGD's schema are stored beside transcripts.
_IGNORED_PREFIXES = (".", "_SUCCESS", "_temporary", "_metadata", "_common_metadata", "__MACOSX", "~$", "schema.json")
_ATTACHMENT_EXTENSIONS = regex.compile(
    r"(?i)\.(?:jpe?g|png|gif|webp|heic|svg|tgs|pdf|vcf"
    r"|mp[34]|m4[av]|mov|3gp|webm|mkv|avi|opus|og[ga]|wav|flac|aac|amr)"
)
_DOCUMENT_MARKERS = ("[Content_Types].xml", "mimetype")  # of Office and OpenDocument files, which are also archives
_ENCRYPTED_FLAG = 1


@dataclass(frozen=True, kw_only=True)
class InputFile:
    """An open file to read.

    Attributes:
        stream: The content, which is valid until the next file is requested.
        path: The file's path for messages, or `-` for standard input.
        relative_path: The path inside the input directory or archive, or else the file's name.
        is_member: Whether the input is a directory or an archive.
        size: The file's size on disk in bytes, or 0 for a pipe.
    """

    stream: BufferedIOBase
    path: str
    relative_path: str
    is_member: bool
    size: int = 0

    @property
    def stem(self) -> str:
        """The relative path without its extension: the conversation ID of a file that is one conversation."""
        return split_extension(self.relative_path)[0]

    @property
    def directory(self) -> str | None:
        """The relative path of the file's directory. At the top level, it is the name of that directory."""
        if directory := posixpath.dirname(self.relative_path):
            return directory
        return None if self.path == STDIN_PATH else _decode_name(Path(self.path).absolute().parent.name)

    @property
    def location_prefix(self) -> str:
        """The text before each record's location."""
        return f"{self.relative_path}, " if self.is_member else ""


def measure_input(input_path: str) -> int:
    """Return the total size in bytes of the files at `input_path`, or 0 for a pipe."""
    root = Path(input_path)
    paths = [root / name for name in _walk_files(input_path)] if root.is_dir() else [root]
    return sum(path.stat().st_size for path in paths if path.is_file())


def open_input_files(input_path: str, notices: Counter[str]) -> Iterator[InputFile]:
    """Yield the file at `input_path`, or the files under that directory or in that archive, in name order."""
    root = Path(input_path)
    if input_path == STDIN_PATH or not root.is_dir():
        name = "stdin" if input_path == STDIN_PATH else root.name
        yield from _open_file(input_path, name, notices, is_member=False)
        return
    for relative_path in _select_transcripts(list(_walk_files(input_path)), input_path, notices):
        yield from _open_file(posixpath.join(input_path, relative_path), relative_path, notices, is_member=True)


def _walk_files(directory: str) -> Iterator[str]:
    """Yield relative paths. They are strings, because `pathlib` takes longer than reading a short transcript."""
    try:
        entries = [entry for entry in os.scandir(directory) if not entry.name.startswith(_IGNORED_PREFIXES)]
    except OSError as error:
        raise TurnstreamError(f"cannot read {directory}: {error.strerror}") from None
    for entry in sorted(entries, key=lambda entry: entry.name):
        if Path(entry).is_file() if entry.is_symlink() else entry.is_file():  # a looping link must not raise
            yield entry.name
        elif entry.is_dir(follow_symlinks=False):  # a symbolic link could form a cycle
            yield from (f"{entry.name}/{path}" for path in _walk_files(entry.path))


def _select_transcripts[PathType: (str, PurePath)](
    paths: list[PathType], root: str, notices: Counter[str]
) -> list[PathType]:
    """Return `paths` without the attachments that a chat export stores beside its text."""
    transcripts = [path for path in paths if not _ATTACHMENT_EXTENSIONS.fullmatch(posixpath.splitext(path)[1])]
    if not transcripts:
        raise TurnstreamError(f"{root} holds no files of transcripts; specify the directory of the transcripts")
    notices["attachments skipped"] += len(paths) - len(transcripts)
    return transcripts


def _open_file(path: str, relative_path: str, notices: Counter[str], *, is_member: bool) -> Iterator[InputFile]:
    is_stdin = path == STDIN_PATH
    relative_path = _decode_name(relative_path)
    with convert_read_errors(path), ExitStack() as cleanup:
        stream = cleanup.enter_context(open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin))
        size = os.fstat(stream.fileno()).st_size
        if stream.peek(len(ZIP_MAGIC)).startswith(ZIP_MAGIC) and not relative_path.lower().endswith(".xlsx"):
            stream = stream if stream.seekable() else _copy_to_temporary_file(stream, cleanup)
            archive = cleanup.enter_context(zipfile.ZipFile(stream))
            if set(archive.namelist()).isdisjoint(_DOCUMENT_MARKERS):
                parent = PurePath(relative_path).with_suffix("") if is_member else PurePath()
                yield from _open_archive_members(archive, path, parent, notices)
                return
            stream.seek(0)
        yield InputFile(stream=stream, path=path, relative_path=relative_path, is_member=is_member, size=size)


def _decode_name(name: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, because the name becomes part of IDs."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _copy_to_temporary_file(pipe: BufferedReader, cleanup: ExitStack) -> BufferedReader:
    file = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(pipe, file)
    file.seek(0)
    return cast(BufferedReader, file)


def _open_archive_members(
    archive: zipfile.ZipFile, path: str, parent: PurePath, notices: Counter[str]
) -> Iterator[InputFile]:
    members_by_path: defaultdict[PurePath, list[zipfile.ZipInfo]] = defaultdict(list)  # a name can occur twice
    for member in archive.infolist():
        member_path = PurePath(member.filename.replace("\\", "/").lstrip("/"))
        if member.file_size and not any(part.startswith(_IGNORED_PREFIXES) for part in member_path.parts):
            members_by_path[member_path].append(member)
    member_paths = _select_transcripts(sorted(members_by_path), path, notices)
    members = [(member_path, member) for member_path in member_paths for member in members_by_path[member_path]]
    compressed_bytes = sum(member.compress_size for _, member in members)
    check_compression_ratio(path, compressed_bytes, sum(member.file_size for _, member in members))
    for member_path, member in members:
        check_compression_method(member, path)
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise TurnstreamError(f"{path} is password-protected; unpack it first")
        with archive.open(member) as stream:
            yield InputFile(
                stream=cast(BufferedIOBase, stream),
                path=f"{path}/{member_path}",
                relative_path=(parent / member_path).as_posix(),
                is_member=True,
                size=member.compress_size,
            )


@contextmanager
def convert_read_errors(path: str) -> Iterator[None]:
    """Convert the errors of reading, decompressing and decoding the file at `path` to `TurnstreamError`."""
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "UTF-16").replace("charmap", "single-byte")
        raise TurnstreamError(f"{path} is not valid {encoding} text; pass --encoding, or save it as UTF-8") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
        raise TurnstreamError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
