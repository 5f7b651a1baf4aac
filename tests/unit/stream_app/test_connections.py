"""Token refresh, and the classification of connection errors as outages or configuration errors."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest
import trustme
from aiokafka.errors import KafkaConnectionError
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from deploy.servers import HOST, RedisServer, find_free_port
from models.errors import ServiceUnavailableError, TurnstreamError
from stream_app.kafka import oauth
from stream_app.kafka.clients import build_connection_options, create_admin_client, open_client
from stream_app.kafka.schema_registry import SchemaRegistryClient
from stream_app.settings import Settings
from stream_app.state.connection import open_redis
from tests.support.servers import FakeSchemaRegistry, FakeTokenEndpoint, SentinelServer, run_server

CLIENT_SECRET = "a+b:c/d"


async def connect_to_redis(settings):
    async with open_redis(settings):
        pass


async def connect_to_kafka(settings):
    async with open_client(create_admin_client(settings), settings):
        pass


def get_redis_error_type(**settings):
    with pytest.raises(TurnstreamError) as raised:
        asyncio.run(connect_to_redis(Settings(**settings)))
    return raised.type


def test_token_is_cached_refreshed_and_used_during_an_outage_until_it_expires(monkeypatch):
    clock = Mock()
    monkeypatch.setattr(oauth, "time", clock)
    with FakeTokenEndpoint("worker", CLIENT_SECRET, lifetime_seconds=100) as endpoint:
        settings = Settings(
            kafka_sasl="OAUTHBEARER",
            kafka_token_url=endpoint.url,
            kafka_token_scope="kafka",
            kafka_username="worker",
            kafka_password=CLIENT_SECRET,
        )
        options = build_connection_options(settings)

        def get_token(now):
            clock.monotonic.return_value = now
            return asyncio.run(options["sasl_oauth_token_provider"].token())

        first_token = get_token(0)
        assert get_token(79) == first_token
        second_token = get_token(80)
        assert second_token != first_token
        endpoint.is_available = False
        assert get_token(179) == second_token
        for _ in range(2):
            with pytest.raises(KafkaConnectionError, match="TURNSTREAM_KAFKA_TOKEN_URL returned HTTP 503"):
                get_token(180)
    assert [request.body for request in endpoint.requests] == [b"grant_type=client_credentials&scope=kafka"] * 4
    assert options["security_protocol"] == "SASL_SSL"


@pytest.mark.parametrize("word", ["auth", "ssl", "password"])
def test_redis_outage_is_retriable_whatever_its_message(word, tmp_path):
    assert get_redis_error_type(redis_url=f"unix://{tmp_path}/{word}.sock") is ServiceUnavailableError
    sentinel_address = f"{HOST}:{find_free_port()}"
    error_type = get_redis_error_type(redis_url=f"rediss://{word}", redis_sentinels=sentinel_address)
    assert error_type is ServiceUnavailableError


@pytest.mark.slow
def test_rejected_redis_or_sentinel_password_is_fatal(tmp_path):
    with run_server(RedisServer(tmp_path / "redis", find_free_port(), ["--requirepass", "right"])) as server:
        for url in (server.url, server.url.replace("//", "//:wrong@")):
            assert get_redis_error_type(redis_url=url) is TurnstreamError
            assert get_redis_error_type(redis_url=url, redis_cluster=True) is TurnstreamError
        directives = [f"sentinel monitor main {HOST} {server.port} 1", "requirepass right"]
        with run_server(SentinelServer(tmp_path / "sentinel", find_free_port(), directives)) as sentinel:
            settings = {"redis_url": "redis://unknown", "redis_sentinels": f"{HOST}:{sentinel.port}"}
            assert get_redis_error_type(**settings, redis_sentinel_password="wrong") is TurnstreamError
            assert get_redis_error_type(**settings, redis_sentinel_password="right") is ServiceUnavailableError


def create_authority_without_key_usage():
    """Return a CA with the extensions that `openssl req -x509` adds by default."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=authority")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return trustme.CA.from_pem(certificate.public_bytes(pem), key_pem)


@pytest.mark.parametrize(
    "connect",
    [connect_to_kafka, connect_to_redis, lambda settings: SchemaRegistryClient(settings).check_connection()],
    ids=["kafka", "redis", "schema registry"],
)
def test_strict_certificate_error_names_the_remedy(connect, tmp_path):
    authority = create_authority_without_key_usage()
    ca_file = str(tmp_path / "ca")
    authority.cert_pem.write_to_path(ca_file)
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST).configure_cert(server_context)
    with FakeSchemaRegistry({}, server_context) as server:  # the handshake fails before any protocol is spoken
        address = f"{HOST}:{server.server_port}"
        settings = Settings(
            broker=address,
            kafka_ca_file=ca_file,
            redis_url=f"rediss://{address}?ssl_ca_certs={ca_file}",
            schema_registry=server.url,
            schema_registry_ca_file=ca_file,
        )
        with pytest.raises(TurnstreamError, match="-addext keyUsage=critical,keyCertSign"):
            asyncio.run(connect(settings))
