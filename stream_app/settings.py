"""Settings, each read from the environment variable `TURNSTREAM_` followed by its upper-case name."""

import difflib
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_type_hints
from urllib.parse import urlsplit

import msgspec
import regex
from msgspec import Meta

from models.errors import TurnstreamError

ENV_PREFIX = "TURNSTREAM_"

type KafkaName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
type Seconds = Annotated[float, Meta(gt=0, le=10**9)]
type Port = Annotated[int, Meta(ge=0, le=65535)]
type PositiveInt = Annotated[int, Meta(gt=0)]
type RequestBytes = Annotated[int, Meta(ge=1 << 16, lt=1 << 31)]

# Kubernetes injects these variables for every Service whose name starts with "turnstream".
_KUBERNETES_VARIABLE = regex.compile(r"(\w+_)?(SERVICE_HOST|SERVICE_PORT\w*|PORT_\d+_(TCP|UDP)\w*)")
_KUBERNETES_PORT_VARIABLE = regex.compile(r"(\w+_)?PORT=(tcp|udp|sctp)://.*")
_ADDRESS = regex.compile(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?")
_HTTP_URL_WITHOUT_CREDENTIALS = regex.compile(r"https?://[^\s@/?#]+(/[^\s?#]*)?")
_TOKEN_URL = regex.compile(r"https?://[^\s@/?#]+(/[^\s#]*)?")
_PAIRS = regex.compile(r"( *[A-Za-z0-9_-]+=[ -+\--~]+)(,(?1))*")  # a value is printable ASCII without a comma


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """The configuration of the worker and of the commands that connect to Kafka or Redis."""

    broker: Annotated[str, Meta(description="Kafka bootstrap servers, as comma-separated `host:port` pairs.")] = (
        "127.0.0.1:9092"
    )
    redis_url: Annotated[
        str,
        Meta(
            description="URL of the Redis state store, with scheme `redis`, `rediss` or `unix`. "
            "For TLS and authentication, use `rediss://user:password@host:port?ssl_ca_certs=ca.pem`."
        ),
    ] = "redis://127.0.0.1:6379"
    delivery: Annotated[
        Literal["at_least_once", "exactly_once"],
        Meta(description="[Delivery guarantee](delivery.md): `at_least_once` or `exactly_once`."),
    ] = "at_least_once"
    registry: Annotated[str | None, Meta(description="Directory or URL of the model registry.")] = None
    model: Annotated[
        str, Meta(description="Starter name or bundle directory to serve while the registry has no current version.")
    ] = "starter"
    group: Annotated[KafkaName, Meta(description="Kafka consumer group ID. It is also part of every Redis key.")] = (
        "turnstream"
    )
    input_topic: Annotated[KafkaName, Meta(description="Topic of input utterances, keyed by conversation ID.")] = (
        "utterances"
    )
    labels_topic: Annotated[KafkaName, Meta(description="Output topic for label events.")] = "utterance-labels"
    segments_topic: Annotated[KafkaName, Meta(description="Output topic for segment events.")] = "topic-segments"
    summaries_topic: Annotated[
        KafkaName | None, Meta(description="Output topic for conversation summaries. Without it, none are produced.")
    ] = None
    dead_letter_topic: Annotated[KafkaName, Meta(description="Output topic for rejected records.")] = (
        "utterances-rejected"
    )
    mapping: Annotated[
        str | None, Meta(description="Path of a [mapping](mappings.md) file, or the name of a shipped mapping.")
    ] = None
    rekey: Annotated[
        bool, Meta(description="If `true`, repartition the input by conversation ID through the topic `GROUP-keyed`.")
    ] = False
    partitions: Annotated[PositiveInt, Meta(description="Partition count of the topics that turnstream creates.")] = 4
    include_text: Annotated[bool, Meta(description="If `true`, copy each utterance's text into its label.")] = False
    idle_seconds: Annotated[Seconds, Meta(description="Idle timeout after which a conversation is closed.")] = 1800
    expiry_seconds: Annotated[
        Seconds, Meta(description="Retention time of a closed conversation's turn and segment counters.")
    ] = 86400
    cache_conversations: Annotated[
        PositiveInt, Meta(description="Maximum number of conversation states in a worker's in-memory cache.")
    ] = 50_000
    batch_records: Annotated[
        PositiveInt, Meta(description="Maximum number of records per poll. Tenants' models multiply it by up to 4.")
    ] = 4000
    session_seconds: Annotated[
        Seconds, Meta(description="Consumer session timeout, after which Kafka reassigns a worker's partitions.")
    ] = 10
    http_port: Annotated[
        Port | None, Meta(description="Port for `/metrics`, `/healthz` and `/readyz`. Unset or `0` disables them.")
    ] = None
    http_host: Annotated[str, Meta(description="Bind address of the HTTP server.")] = "127.0.0.1"
    stuck_seconds: Annotated[
        Seconds, Meta(description="Time without progress on pending records after which `/healthz` fails.")
    ] = 120
    log_format: Annotated[
        Literal["json", "text"] | None,
        Meta(description="Log format: `json` or `text`. Defaults to `text` on a terminal and `json` otherwise."),
    ] = None
    kafka_tls: Annotated[
        bool | None,
        Meta(
            description="Use TLS for Kafka: `true` or `false`. "
            "Defaults to `true` if `KAFKA_CA_FILE`, `KAFKA_CERT_FILE` or a SASL login is set."
        ),
    ] = None
    kafka_ca_file: Annotated[
        str | None, Meta(description="PEM file of CA certificates for Kafka. Replaces the system trust store.")
    ] = None
    kafka_cert_file: Annotated[str | None, Meta(description="PEM client certificate for mutual TLS.")] = None
    kafka_key_file: Annotated[
        str | None, Meta(description="PEM private key of the client certificate, if not in `KAFKA_CERT_FILE`.")
    ] = None
    kafka_username: Annotated[
        str | None, Meta(description="SASL username, or client ID for `KAFKA_TOKEN_URL`. Requires `KAFKA_PASSWORD`.")
    ] = None
    kafka_password: Annotated[
        str | None, Meta(description="SASL password, or client secret for `KAFKA_TOKEN_URL`.")
    ] = None
    kafka_sasl: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"],
        Meta(description="SASL mechanism: `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` or `OAUTHBEARER`."),
    ] = "PLAIN"
    kafka_token_url: Annotated[
        str | None, Meta(description="OAuth token endpoint for `OAUTHBEARER`, with the client credentials grant.")
    ] = None
    kafka_token_scope: Annotated[str | None, Meta(description="Scope to request from `KAFKA_TOKEN_URL`.")] = None
    kafka_token_file: Annotated[
        str | None, Meta(description="File with the token for `OAUTHBEARER`. It is read for each connection.")
    ] = None
    kafka_sasl_extensions: Annotated[
        str | None, Meta(description="SASL extensions for `OAUTHBEARER`, as comma-separated `name=value` pairs.")
    ] = None
    kafka_max_request_bytes: Annotated[
        RequestBytes,
        Meta(description="Maximum size of a produce request. The default is the limit of Azure Event Hubs."),
    ] = 1_046_528
    redis_cluster: Annotated[bool, Meta(description="If `true`, `REDIS_URL` is a node of a Redis Cluster.")] = False
    redis_sentinels: Annotated[
        str | None,
        Meta(
            description="Redis Sentinel addresses, as comma-separated `host:port` pairs. "
            "The host in `REDIS_URL` is then the name of the primary."
        ),
    ] = None
    redis_sentinel_password: Annotated[str | None, Meta(description="Password of the Sentinel servers.")] = None
    schema_registry: Annotated[
        str | None,
        Meta(description="`http` or `https` URL of a schema registry, for Avro and JSON Schema records."),
    ] = None
    schema_registry_username: Annotated[
        str | None, Meta(description="Username for the schema registry, or client ID for its token endpoint.")
    ] = None
    schema_registry_password: Annotated[
        str | None, Meta(description="Password for the schema registry, or client secret for its token endpoint.")
    ] = None
    schema_registry_ca_file: Annotated[
        str | None, Meta(description="PEM file of CA certificates for the schema registry.")
    ] = None
    schema_registry_cert_file: Annotated[
        str | None, Meta(description="PEM client certificate for mutual TLS with the schema registry.")
    ] = None
    schema_registry_key_file: Annotated[
        str | None, Meta(description="PEM private key of that certificate, if not in `SCHEMA_REGISTRY_CERT_FILE`.")
    ] = None
    schema_registry_token_url: Annotated[
        str | None, Meta(description="OAuth token endpoint for the schema registry, with the client credentials grant.")
    ] = None
    schema_registry_token_scope: Annotated[
        str | None, Meta(description="Scope to request from `SCHEMA_REGISTRY_TOKEN_URL`.")
    ] = None
    schema_registry_token_file: Annotated[
        str | None, Meta(description="File with a bearer token for the schema registry. It is read for each request.")
    ] = None
    schema_registry_headers: Annotated[
        str | None, Meta(description="HTTP headers for the schema registry, as comma-separated `name=value` pairs.")
    ] = None
    schema_registry_context: Annotated[
        KafkaName | None, Meta(description="Schema context of the input's schema IDs. Unset selects the default one.")
    ] = None

    def __repr__(self) -> str:
        """Show only the group, because other fields may contain secrets."""
        return f"Settings(group={self.group!r})"

    @property
    def brokers(self) -> list[str]:
        """The bootstrap servers as `host:port` strings."""
        return [address.strip().removeprefix("kafka://") for address in regex.split("[,;]", self.broker)]

    @property
    def keyed_topic(self) -> str:
        """The topic whose records are labelled: the repartition topic with `rekey`, otherwise the input topic."""
        return f"{self.group}-keyed" if self.rekey else self.input_topic

    @property
    def read_topics(self) -> list[str]:
        """The topics that the consumer group subscribes to."""
        return list(dict.fromkeys([self.input_topic, self.keyed_topic]))

    @property
    def written_topics(self) -> list[str]:
        """The topics that a worker produces to."""
        repartition_topics = [topic for topic in self.read_topics if topic != self.input_topic]
        return [*self.output_topics, *repartition_topics]

    @property
    def control_topic(self) -> str:
        """The topic of deletion requests and resent dead letters."""
        return f"{self.group}-control"

    @property
    def changelog_topic(self) -> str:
        """The compacted topic from which Redis is restored."""
        return f"{self.group}-changelog"

    @property
    def output_topics(self) -> tuple[str, ...]:
        """The label, segment and dead-letter topics, and the summary topic if it is set."""
        return tuple(
            filter(None, [self.labels_topic, self.segments_topic, self.dead_letter_topic, self.summaries_topic])
        )


_FIELD_TYPES = get_type_hints(Settings, include_extras=True)


def get_description(name: str) -> str:
    """Return the description of the `Settings` field `name`."""
    [metadata] = _FIELD_TYPES[name].__metadata__
    return str(metadata.description)


def parse_addresses(text: str, default_port: int) -> list[tuple[str, int]]:
    """Parse comma-separated `host[:port]` addresses into socket addresses."""
    urls = [urlsplit(f"//{address.strip()}") for address in text.split(",")]
    return [(url.hostname or "", url.port or default_port) for url in urls]


def parse_pairs(text: str | None) -> dict[str, str]:
    """Parse comma-separated `name=value` pairs."""
    pairs = (pair.strip().partition("=") for pair in text.split(",")) if text else ()
    return {name: value for name, _, value in pairs}


def load_settings(environment: Mapping[str, str] = os.environ) -> Settings:
    """Parse and validate the `TURNSTREAM_*` variables of `environment`. An empty value selects the default."""
    values = {}
    for variable, text in environment.items():
        if variable.startswith(ENV_PREFIX) and text:
            name = variable.removeprefix(ENV_PREFIX)
            if not _is_injected_by_kubernetes(name, text):
                values[name.lower()] = _parse_value(variable, name.lower(), text)
    settings = Settings(**values)
    _validate_settings(settings)
    return settings


def _is_injected_by_kubernetes(name: str, text: str) -> bool:
    return bool(_KUBERNETES_VARIABLE.fullmatch(name) or _KUBERNETES_PORT_VARIABLE.fullmatch(f"{name}={text}"))


def _parse_value(variable: str, field_name: str, text: str) -> Any:
    if field_name not in _FIELD_TYPES:
        similar_names = difflib.get_close_matches(field_name, _FIELD_TYPES, n=1)
        hint = f"did you mean {ENV_PREFIX}{similar_names[0].upper()}?" if similar_names else "see docs/settings.md"
        raise TurnstreamError(f"{variable} is not a setting; {hint}")
    try:
        return msgspec.convert(text, _FIELD_TYPES[field_name], strict=False)
    except msgspec.ValidationError as error:
        # Secrets are unconstrained strings, which always convert, so `text` is not one.
        raise TurnstreamError(f"{variable}={text!r} is not valid: {error}. {get_description(field_name)}") from None


def _validate_settings(settings: Settings) -> None:
    """Check formats and combinations. The messages omit addresses and URLs, which may contain credentials."""
    _validate_addresses("BROKER", settings.brokers)
    if settings.redis_sentinels:
        _validate_addresses("REDIS_SENTINELS", [address.strip() for address in settings.redis_sentinels.split(",")])
    for name in ("kafka_sasl_extensions", "schema_registry_headers"):
        if getattr(settings, name) and not _PAIRS.fullmatch(getattr(settings, name)):
            raise TurnstreamError(f"{ENV_PREFIX}{name.upper()} is not valid: expected comma-separated name=value pairs")
    _validate_credentials(settings, "kafka")
    _validate_credentials(settings, "schema_registry")
    _validate_kafka_security(settings)
    if settings.schema_registry:
        _validate_url("SCHEMA_REGISTRY", settings.schema_registry, _HTTP_URL_WITHOUT_CREDENTIALS)
    if not settings.redis_url.startswith(("redis://", "rediss://", "unix://")):
        raise TurnstreamError(f"{ENV_PREFIX}REDIS_URL is not valid: expected a redis://, rediss:// or unix:// URL")
    if settings.input_topic in settings.output_topics:
        raise TurnstreamError(
            f"{ENV_PREFIX}INPUT_TOPIC={settings.input_topic!r} is also an output topic, "
            "so the worker would consume its own events"
        )


def _validate_addresses(name: str, addresses: list[str]) -> None:
    if not all(_ADDRESS.fullmatch(address) and _has_valid_port(f"//{address}") for address in addresses):
        raise TurnstreamError(
            f"{ENV_PREFIX}{name} is not valid: expected comma-separated host:port pairs, "
            "without a scheme and with ports from 1 to 65535"
        )


def _validate_url(name: str, url: str, pattern: regex.Pattern[str]) -> None:
    if not (pattern.fullmatch(url) and _has_valid_port(url)):
        raise TurnstreamError(f"{ENV_PREFIX}{name} is not valid: expected https://host:port, without credentials")


def _has_valid_port(url: str) -> bool:
    try:
        return urlsplit(url).port != 0
    except ValueError:
        return False


def _validate_credentials(settings: Settings, service: str) -> None:
    """Check the token and certificate settings whose names start with `service`."""
    prefix = f"{ENV_PREFIX}{service.upper()}"
    for name, required_name in [
        ("key_file", "cert_file"),
        ("token_url", "username"),
        ("token_url", "password"),
        ("token_scope", "token_url"),
    ]:
        if getattr(settings, f"{service}_{name}") and not getattr(settings, f"{service}_{required_name}"):
            raise TurnstreamError(f"{prefix}_{name.upper()} requires {prefix}_{required_name.upper()}")
    if getattr(settings, f"{service}_token_file") and getattr(settings, f"{service}_username"):
        raise TurnstreamError(f"{prefix}_TOKEN_FILE cannot be combined with {prefix}_USERNAME")
    if token_url := getattr(settings, f"{service}_token_url"):
        _validate_url(f"{service.upper()}_TOKEN_URL", token_url, _TOKEN_URL)


def _validate_kafka_security(settings: Settings) -> None:
    prefix = f"{ENV_PREFIX}KAFKA"
    if bool(settings.kafka_username) != bool(settings.kafka_password):
        raise TurnstreamError(f"{prefix}_USERNAME and {prefix}_PASSWORD must be set together")
    if settings.kafka_tls is False and (settings.kafka_ca_file or settings.kafka_cert_file):
        raise TurnstreamError(f"{prefix}_TLS is false, but {prefix}_CA_FILE or {prefix}_CERT_FILE is set")
    has_token_source = settings.kafka_token_url or settings.kafka_token_file
    if settings.kafka_sasl == "OAUTHBEARER":
        if not has_token_source:
            raise TurnstreamError(f"{prefix}_SASL=OAUTHBEARER requires {prefix}_TOKEN_URL or {prefix}_TOKEN_FILE")
    elif has_token_source or settings.kafka_sasl_extensions:
        raise TurnstreamError(f"{prefix}_TOKEN_* and {prefix}_SASL_EXTENSIONS require {prefix}_SASL=OAUTHBEARER")
