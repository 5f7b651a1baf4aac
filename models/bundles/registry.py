"""The registry: published bundles, and an append-only routing log whose last entry is in effect.

Log entries are created exclusively and never replaced, so concurrent writers cannot overwrite each other's updates.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path

import fsspec
import msgspec
import regex
from fsspec.implementations.local import LocalFileSystem

from models.bundles.bundle import MANIFEST_NAME, Bundle, read_bundle
from models.bundles.routing import ROUTING_FORMAT_VERSION, Routing, describe_tenant_scope
from models.errors import TurnstreamError, UnknownVersionError
from models.io.atomic import write_file_atomic
from models.io.versioned_json import check_format_version, decode_json

FULL_READ_INTERVAL_SECONDS = 60
CONFLICT_RETRY_DELAYS_SECONDS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_URL_SECRETS = regex.compile(r"(?<=://)\S*@|\?\S*")  # the user information and the query string


class Registry:
    """A registry in a local directory or at an fsspec URL. Storage failures are raised as `TurnstreamError`."""

    def __init__(self, url: str) -> None:
        self.redacted_url = _URL_SECRETS.sub("", url)
        with self._translate_errors():
            self._filesystem, self._root = fsspec.url_to_fs(url, use_listings_cache=False)
        self._is_local = isinstance(self._filesystem, LocalFileSystem)
        self._cached_routing = Routing()
        self._next_full_read_at = 0.0

    def read_routing(self) -> Routing:
        """Return the last log entry, or a default `Routing` if the log is empty and was so at every earlier call."""
        with self._translate_errors():
            latest = self._cached_routing
            # Listing is expensive, so it is done only on the first call and after the log was recreated.
            if not latest.revision or self._read_entry(latest.revision) != latest:
                latest = self._read_entry(max(self._list_revisions(), default=0)) or Routing()
            while next_entry := self._read_entry(latest.revision + 1):
                latest = next_entry
        if self._cached_routing.revision and not latest.revision:
            raise TurnstreamError(
                f"the registry {self.redacted_url} was at revision {self._cached_routing.revision} "
                "and now has no routing log; restore it, or publish a version"
            )
        self._cached_routing = latest
        return latest

    def poll_routing(self) -> Routing:
        """Return what `read_routing` would, with one request to an object store if no entry was appended.

        A log that was deleted from an object store or recreated there is detected within `FULL_READ_INTERVAL_SECONDS`.
        """
        if not self._is_local and time.monotonic() < self._next_full_read_at:
            with self._translate_errors():
                if self._read_entry(self._cached_routing.revision + 1) is None:
                    return self._cached_routing
        routing = self.read_routing()
        self._next_full_read_at = time.monotonic() + FULL_READ_INTERVAL_SECONDS
        return routing

    def read_history(self) -> list[Routing]:
        """Return all log entries, oldest first."""
        with self._translate_errors():
            return list(filter(None, map(self._read_entry, self._list_revisions())))

    def load_bundle(self, version: str) -> Bundle:
        """Read and verify a published bundle, or raise `UnknownVersionError` if `version` is not published."""
        if version not in self.read_routing().published or not version.isalnum():
            raise UnknownVersionError(f"the registry {self.redacted_url} has no version `{version}`")
        directory = f"{self._root}/versions/{version}"
        with self._translate_errors():
            bundle = read_bundle(lambda name: self._filesystem.cat_file(f"{directory}/{name}"), f"version {version}")
        if bundle.version != version:
            raise TurnstreamError(f"version {version} was changed after it was published; publish it again")
        return bundle

    def create_directory(self) -> None:
        """Create the root directory of a local registry. Publishers call this; workers must not."""
        if self._is_local:
            with self._translate_errors():
                Path(self._root).mkdir(parents=True, exist_ok=True)

    def publish_bundle(self, bundle: Bundle, promote: bool = True, tenant: str | None = None) -> Routing:
        """Upload the files and then update the routing, so that readers never see an incomplete version."""
        version = bundle.version
        with self._translate_errors():
            for name, data in [*bundle.files.items(), (MANIFEST_NAME, bundle.manifest)]:
                self._write_file(f"versions/{version}/{name}", data, overwrite=True)
        if promote:
            return self.update_routing(
                f"publish and promote {version}",
                lambda routing: routing.publish_version(version).promote_version(version, tenant),
                tenant,
            )
        return self.update_routing(f"publish {version}", lambda routing: routing.publish_version(version))

    def prune_version(self, version: str) -> None:
        """Remove `version` from the routing and then delete its files."""
        self.update_routing(f"prune {version}", lambda routing: routing.prune_version(version))
        if version.isalnum():
            with self._translate_errors(), contextlib.suppress(FileNotFoundError):
                self._filesystem.rm(f"{self._root}/versions/{version}", recursive=True)

    def update_routing(
        self, action: str, transition: Callable[[Routing], Routing], tenant: str | None = None
    ) -> Routing:
        """Append `transition(latest entry)` to the log with compare-and-swap, retrying after a conflict.

        `action` and `tenant` describe the transition in the history.
        """
        while True:
            latest = self.read_routing()
            created_at = datetime.now(UTC).isoformat(timespec="seconds")
            entry = msgspec.structs.replace(
                transition(latest),
                revision=latest.revision + 1,
                created_at=created_at,
                action=action + describe_tenant_scope(tenant),
                changed_tenant=tenant or msgspec.UNSET,
            )
            with self._translate_errors():
                if self._try_append_entry(entry):
                    return entry

    def _try_append_entry(self, entry: Routing) -> bool:
        """Return False if another writer created this revision first."""
        retry_delays = list(CONFLICT_RETRY_DELAYS_SECONDS)
        while True:
            try:
                self._write_file(_build_entry_name(entry.revision), msgspec.json.encode(entry), overwrite=False)
            except OSError as error:
                # Backends report an existing entry with different errors, and a retried request can find its own.
                stored_entry = self._read_entry(entry.revision)
                if stored_entry is not None:
                    return stored_entry == entry
                if not (retry_delays and _is_conflict(error)):
                    raise
                time.sleep(retry_delays.pop(0))  # a concurrent write is still in progress, and may fail
            else:
                return True

    def _list_revisions(self) -> list[int]:
        try:
            paths = self._filesystem.ls(f"{self._root}/routing", detail=False)
        except FileNotFoundError:
            # A registry that does not exist yet is empty. A missing parent directory or bucket is a misconfiguration.
            parent = str(Path(self._root).parent) if self._is_local else self._root.partition("/")[0]
            if not self._filesystem.exists(parent):
                raise FileNotFoundError(f"{parent} does not exist") from None
            return []
        matches = (regex.search(r"/(\d+)\.json$", path) for path in paths)
        return sorted(int(match[1]) for match in matches if match)

    def _read_entry(self, revision: int) -> Routing | None:
        name = _build_entry_name(revision)
        try:
            # Without `start`, s3fs requests the object's size first.
            data = bytes(self._filesystem.cat_file(f"{self._root}/{name}", start=0))
        except FileNotFoundError:
            return None
        description = f"{name} in {self.redacted_url}"
        check_format_version(data, ROUTING_FORMAT_VERSION, description)
        return msgspec.structs.replace(decode_json(data, Routing, description), revision=revision)

    def _write_file(self, name: str, data: bytes, *, overwrite: bool) -> None:
        """Write atomically. An object store's PUT is atomic already."""
        if self._is_local:
            write_file_atomic(Path(self._root, name), data, overwrite=overwrite)
        else:
            self._filesystem.pipe_file(f"{self._root}/{name}", data, mode="overwrite" if overwrite else "create")

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except TurnstreamError:
            raise
        except Exception as error:  # fsspec backends have no common exception class
            cause = _URL_SECRETS.sub("", str(error))
            raise TurnstreamError(f"cannot use the registry {self.redacted_url}: {cause}") from None


def _is_conflict(error: OSError) -> bool:
    """Return whether `error` is S3's 409 response, for which s3fs has no exception type."""
    response = getattr(error.__cause__, "response", None) or {}
    return bool(response.get("ResponseMetadata", {}).get("HTTPStatusCode") == HTTPStatus.CONFLICT)


def _build_entry_name(revision: int) -> str:
    return f"routing/{revision:08}.json"
