"""The registry's requests to a fake S3 server, and a routing log that disappears."""

from http import HTTPStatus
from urllib.parse import parse_qs, urlsplit

import pytest
import s3fs

from models.bundles import registry as registry_module
from models.bundles.bundle import Bundle
from models.bundles.registry import Registry
from models.errors import TurnstreamError
from tests.support.servers import FakeHttpServer

URL = "s3://bucket/models"
BUNDLES = [Bundle({"acts/model.json": bytes([index])}) for index in range(2)]


class FakeS3Server(FakeHttpServer):
    """One bucket. Conditional writes fail with 409 while `conflict_count` is positive."""

    def __init__(self):
        super().__init__()
        self.objects = {}
        self.conflict_count = 0

    def respond(self, request):
        url = urlsplit(request.path)
        key = url.path.removeprefix("/bucket").removeprefix("/")
        if not key:
            return HTTPStatus.OK, self._list_objects(parse_qs(url.query).get("prefix", [""])[0])
        if request.method == "PUT":
            if "If-None-Match" in request.headers and self.conflict_count:
                self.conflict_count -= 1
                return HTTPStatus.CONFLICT, b"<Error><Code>ConditionalRequestConflict</Code></Error>"
            self.objects[key] = request.body
            return HTTPStatus.OK, b""
        if key in self.objects:
            return HTTPStatus.OK, self.objects[key]
        return HTTPStatus.NOT_FOUND, b"<Error><Code>NoSuchKey</Code></Error>"

    def _list_objects(self, prefix):
        keys = [key for key in self.objects if key.startswith(prefix)]
        contents = "".join(f"<Contents><Key>{key}</Key><Size>1</Size></Contents>" for key in keys)
        return f"<ListBucketResult><KeyCount>{len(keys)}</KeyCount>{contents}</ListBucketResult>".encode()


@pytest.fixture(scope="module")
def running_server():
    with FakeS3Server() as server, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "test")
        s3fs.S3FileSystem.clear_instance_cache()
        yield server
        s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def s3_server(running_server):
    running_server.objects.clear()
    running_server.conflict_count = 0
    return running_server


@pytest.mark.slow
def test_conflicting_write_is_retried_a_limited_number_of_times(s3_server, monkeypatch):
    monkeypatch.setattr(registry_module, "CONFLICT_RETRY_DELAYS_SECONDS", (0, 0))
    s3_server.conflict_count = 2
    assert Registry(URL).publish_bundle(BUNDLES[0]).revision == 1
    s3_server.conflict_count = 3
    with pytest.raises(TurnstreamError, match="ConditionalRequestConflict"):
        Registry(URL).publish_bundle(BUNDLES[1])
    assert Registry(URL).read_routing().current == BUNDLES[0].version


@pytest.mark.slow
def test_poll_sends_one_request_unless_the_log_has_grown(s3_server):
    registry = Registry(URL)
    expected_version = None
    for bundle in BUNDLES:
        assert registry.poll_routing().current == expected_version
        s3_server.requests.clear()
        assert registry.poll_routing().current == expected_version
        assert [request.method for request in s3_server.requests] == ["GET"]
        expected_version = Registry(URL).publish_bundle(bundle).current
    assert registry.poll_routing().current == expected_version


@pytest.mark.slow
def test_poll_detects_a_deleted_log_at_its_next_full_read(s3_server, monkeypatch):
    monkeypatch.setattr(registry_module, "FULL_READ_INTERVAL_SECONDS", 0)
    registry = Registry(URL)
    registry.publish_bundle(BUNDLES[0])
    registry.poll_routing()
    s3_server.objects.clear()
    with pytest.raises(TurnstreamError, match="now has no routing log"):
        registry.poll_routing()


def test_renamed_directory_is_an_error_until_it_is_restored(tmp_path):
    directory = tmp_path / "registry"
    registry = Registry(str(directory))
    routing = registry.publish_bundle(BUNDLES[0])
    assert registry.read_routing() == routing
    renamed_directory = directory.rename(tmp_path / "renamed")
    for _ in range(2):
        with pytest.raises(TurnstreamError, match="was at revision 1 and now has no routing log"):
            registry.read_routing()
    renamed_directory.rename(directory)
    assert registry.read_routing() == routing
