"""Kafka client construction, TLS and SASL options, and diagnosis of failed connections."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition, errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn

from models.errors import ServiceUnavailableError, TurnstreamError
from stream_app.kafka.aiokafka_adapter import REQUEST_OVERHEAD_BYTES, BoundedConsumer, BoundedProducer, patch_aiokafka
from stream_app.kafka.tls import create_ssl_context, describe_certificate_error
from stream_app.settings import Settings, parse_addresses, parse_pairs

DEFAULT_PORT = 9092
DEFAULT_MAX_MESSAGE_BYTES = 1_048_588  # Kafka's default for max.message.bytes
MIN_MESSAGE_BYTES = 32_768  # fits an event whose identifiers all have the maximum length
MAX_IDLE_MS = 180_000  # Azure drops a connection after 240 idle seconds, without notifying the client


def build_connection_options(settings: Settings) -> dict[str, Any]:
    """Return the keyword arguments that every aiokafka client takes, and apply the corrections to aiokafka."""
    patch_aiokafka()
    return {
        "bootstrap_servers": settings.brokers,
        "client_id": "turnstream",
        "connections_max_idle_ms": MAX_IDLE_MS,
        **_build_security_options(settings),
    }


def limit_batch_bytes(settings: Settings, topic_limit: int) -> int:
    """Return the size of the largest record batch that fits both `topic_limit` and one produce request."""
    return min(topic_limit, settings.kafka_max_request_bytes - REQUEST_OVERHEAD_BYTES)


def create_admin_client(settings: Settings) -> AIOKafkaAdminClient:
    """Create an admin client, without starting it."""
    return AIOKafkaAdminClient(**build_connection_options(settings))


def create_producer(settings: Settings, max_batch_bytes: int, transactional_id: str | None = None) -> AIOKafkaProducer:
    """Create an idempotent producer, without starting it."""
    return BoundedProducer(
        **build_connection_options(settings),
        enable_idempotence=True,
        max_batch_size=limit_batch_bytes(settings, max_batch_bytes),
        max_request_size=settings.kafka_max_request_bytes,
        transactional_id=transactional_id,
        # A transaction's first write is often retried, while the coordinator is still recording the transaction.
        retry_backoff_ms=10 if transactional_id else 100,
    )


def create_consumer(settings: Settings, **options: Any) -> AIOKafkaConsumer:
    """Create a read-committed consumer with auto-commit disabled, without starting it."""
    options |= {"enable_auto_commit": False, "isolation_level": "read_committed"}
    return BoundedConsumer(**build_connection_options(settings), **options)


@asynccontextmanager
async def open_client[Client: (AIOKafkaAdminClient, AIOKafkaConsumer, AIOKafkaProducer)](
    client: Client, settings: Settings
) -> AsyncIterator[Client]:
    """Start `client`, and stop it on exit.

    Raises:
        ServiceUnavailableError: The broker is not accepting connections; a retry may succeed.
        TurnstreamError: The TLS handshake or SASL authentication failed.
    """
    try:
        try:
            await client.start()
        except errors.KafkaConnectionError:
            raise await _diagnose_connection_error(settings) from None
        yield client
    finally:
        if isinstance(client, AIOKafkaAdminClient):
            await client.close()
        else:
            await client.stop()


async def read_offset_range(
    consumer: AIOKafkaConsumer, start_offsets: Mapping[TopicPartition, int], end_offsets: Mapping[TopicPartition, int]
) -> AsyncIterator[ConsumerRecord]:
    """Assign the partitions of `start_offsets` to `consumer`, and yield their records below `end_offsets`."""
    consumer.assign(list(start_offsets))
    for topic_partition, start_offset in start_offsets.items():
        consumer.seek(topic_partition, start_offset)
    while True:
        unfinished = [
            topic_partition
            for topic_partition in start_offsets
            if await consumer.position(topic_partition) < end_offsets[topic_partition]
        ]
        if not unfinished:
            return
        for topic_partition, records in (await consumer.getmany(*unfinished, timeout_ms=500)).items():
            for record in records:
                if record.offset < end_offsets[topic_partition]:
                    yield record


@cache
def _build_security_options(settings: Settings) -> dict[str, Any]:
    use_sasl = bool(settings.kafka_username or settings.kafka_token_file)
    use_tls = settings.kafka_tls
    if use_tls is None:
        use_tls = bool(settings.kafka_ca_file or settings.kafka_cert_file or use_sasl)
    transport = "SSL" if use_tls else "PLAINTEXT"
    options: dict[str, Any] = {"security_protocol": transport}
    if use_sasl:
        options["security_protocol"] = f"SASL_{transport}"
        options["sasl_mechanism"] = settings.kafka_sasl
        if settings.kafka_sasl == "OAUTHBEARER":
            options["sasl_oauth_token_provider"] = _create_token_provider(settings)
        else:
            options["sasl_plain_username"] = settings.kafka_username
            options["sasl_plain_password"] = settings.kafka_password
    if use_tls:
        options["ssl_context"] = create_ssl_context(
            "TURNSTREAM_KAFKA", settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file
        )
    return options


def _create_token_provider(settings: Settings) -> AbstractTokenProvider:
    from stream_app.kafka.oauth import KafkaTokenProvider, TokenOptions, create_token_source  # slow to import

    token_options = TokenOptions(
        variable_prefix="TURNSTREAM_KAFKA",
        token_file=settings.kafka_token_file,
        token_url=settings.kafka_token_url,
        scope=settings.kafka_token_scope,
        client_id=settings.kafka_username,
        client_secret=settings.kafka_password,
        ca_file=settings.kafka_ca_file,
    )
    return KafkaTokenProvider(create_token_source(token_options), parse_pairs(settings.kafka_sasl_extensions))


async def _diagnose_connection_error(settings: Settings) -> TurnstreamError:
    """Connect again to find the cause: aiokafka raises one error for token, TLS, SASL and socket failures."""
    summary = f"cannot reach Kafka at {settings.broker}"
    security_options = _build_security_options(settings)
    token_provider = security_options.get("sasl_oauth_token_provider")
    try:
        if token_provider:
            await token_provider.source.get_token()
        [(host, port)] = parse_addresses(settings.brokers[0], DEFAULT_PORT)
        connection = await create_conn(host, port, request_timeout_ms=5000, **security_options)
        connection.close()
    except TurnstreamError as error:
        return error
    except ssl.SSLCertVerificationError as error:
        cause = describe_certificate_error(error, "TURNSTREAM_KAFKA_CA_FILE")
    except errors.BrokerResponseError as error:
        names = "_TOKEN_*, _SASL_EXTENSIONS" if token_provider else "_USERNAME, _PASSWORD"
        cause = f"authentication failed ({type(error).__name__}); check TURNSTREAM_KAFKA{names} and _SASL"
    except ssl.SSLError, ConnectionResetError, errors.KafkaError:
        cause = "the broker closed the connection; check that the TURNSTREAM_KAFKA_* TLS and SASL settings match it"
    except OSError:
        return ServiceUnavailableError(f"{summary}: connection failed; set TURNSTREAM_BROKER, or run `make services`")
    else:
        return ServiceUnavailableError(f"{summary}: the broker is still starting")
    return TurnstreamError(f"{summary}: {cause}")
