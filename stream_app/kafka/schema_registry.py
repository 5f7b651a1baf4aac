"""A client of Confluent's Schema Registry API, which decodes Avro and JSON payloads by schema ID."""

import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

import aiohttp
import msgspec

from models.errors import InvalidRecordError, ServiceUnavailableError, TurnstreamError
from models.records.utterance import parse_json_record
from stream_app.kafka.avro import AvroDecoder
from stream_app.kafka.oauth import TokenOptions, build_basic_authorization, create_token_source
from stream_app.kafka.schema_id import FramedPayload, parse_schema_id
from stream_app.kafka.tls import create_ssl_context, describe_certificate_error
from stream_app.settings import Settings, parse_pairs

REQUEST_TIMEOUT_SECONDS = 5
NEGATIVE_CACHE_TTL_SECONDS = 60
MAX_CACHED_SCHEMAS = 10_000
MAX_SCHEMA_REFERENCES = 100
_VARIABLE = "TURNSTREAM_SCHEMA_REGISTRY"
_NOT_FOUND_ERROR_CODES = (40401, 40402, 40403)  # subject, version, schema
_INVALID_PATH_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_CONTENT)

type PayloadDecoder = Callable[[bytes], Any]


class _FailedLookup(NamedTuple):
    failed_at: float  # time.monotonic()
    message: str


class _Response(NamedTuple):
    status: int
    document: Any  # None if the body is not JSON


class _SchemaReference(msgspec.Struct):
    subject: str
    version: int


class _SchemaDefinition(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None  # omitted for Avro
    references: list[_SchemaReference] | None = None


class SchemaRegistryClient:
    """Fetches and caches schemas. Call `fetch_schemas` on a batch before `decode_payload` on its payloads."""

    def __init__(self, settings: Settings) -> None:
        """Configure the client from the `schema_registry*` settings, without connecting."""
        self._url = (settings.schema_registry or "").rstrip("/")
        context = (settings.schema_registry_context or "").removeprefix(".")
        self._subject_prefix = f":.{context}:" if context else ""
        self._ssl_context = create_ssl_context(
            _VARIABLE,
            settings.schema_registry_ca_file,
            settings.schema_registry_cert_file,
            settings.schema_registry_key_file,
        )
        self._headers = parse_pairs(settings.schema_registry_headers)
        self._token_source = None
        if settings.schema_registry_token_file or settings.schema_registry_token_url:
            self._token_source = create_token_source(_build_token_options(settings))
        elif settings.schema_registry_username:
            self._headers["Authorization"] = build_basic_authorization(
                settings.schema_registry_username, settings.schema_registry_password or ""
            )
        # Both caches are keyed by `FramedPayload.schema_id`.
        self._decoders: dict[bytes, PayloadDecoder] = {}
        self._failed_lookups: dict[bytes, _FailedLookup] = {}

    async def fetch_schemas(self, schema_ids: Iterable[bytes]) -> None:
        """Fetch the uncached schemas of `schema_ids`.

        Raises:
            ServiceUnavailableError: The registry is unavailable, so the batch must be retried, not dead-lettered.
        """
        now = time.monotonic()
        self._evict_cache_entries(now)
        uncached_ids = {
            schema_id
            for schema_id in schema_ids
            if schema_id not in self._decoders and schema_id not in self._failed_lookups
        }
        if not uncached_ids:
            return
        async with _create_session() as session:
            for schema_id in uncached_ids:
                identifier = parse_schema_id(schema_id)
                if identifier is None:
                    continue
                try:
                    self._decoders[schema_id] = await self._fetch_decoder(session, identifier)
                except InvalidRecordError as error:
                    self._failed_lookups[schema_id] = _FailedLookup(now, f"schema {identifier}: {error}")

    async def check_connection(self) -> None:
        """Raise `ServiceUnavailableError` unless the registry accepts a request."""
        async with _create_session() as session:
            _require_success(await self._send_request(session, "schemas/types"))

    def decode_payload(self, framed: FramedPayload) -> Any:
        """Decode a key or value into JSON types, or raise `InvalidRecordError`."""
        if decoder := self._decoders.get(framed.schema_id):
            return decoder(framed.payload)
        if failure := self._failed_lookups.get(framed.schema_id):
            raise InvalidRecordError("unknown_schema", failure.message)
        raise InvalidRecordError("unknown_schema", "the schema ID is truncated, or has an unknown magic byte")

    def _evict_cache_entries(self, now: float) -> None:
        self._failed_lookups = {
            schema_id: failure
            for schema_id, failure in self._failed_lookups.items()
            if now - failure.failed_at < NEGATIVE_CACHE_TTL_SECONDS
        }
        for entries in (self._decoders, self._failed_lookups):
            if len(entries) > MAX_CACHED_SCHEMAS:
                entries.clear()

    async def _fetch_decoder(self, session: aiohttp.ClientSession, identifier: int | UUID) -> PayloadDecoder:
        if isinstance(identifier, UUID):
            path = f"schemas/guids/{identifier}"
        elif self._subject_prefix:  # an integer ID is unique only within its context
            path = f"schemas/ids/{identifier}?subject={quote(self._subject_prefix)}"
        else:
            path = f"schemas/ids/{identifier}"
        definition = await self._fetch_definition(session, path)
        if definition.schema_type == "JSON":
            return parse_json_record
        if definition.schema_type not in (None, "AVRO"):
            message = f"type {definition.schema_type} is not supported; expected AVRO or JSON"
            raise InvalidRecordError("unknown_schema", message)
        return AvroDecoder(await self._fetch_schema_texts(session, definition, visited_paths=set())).decode_payload

    async def _fetch_schema_texts(
        self, session: aiohttp.ClientSession, definition: _SchemaDefinition, visited_paths: set[str]
    ) -> list[str]:
        """Return the schemas that `definition` references, in dependency order, and then its own."""
        schema_texts = []
        for reference in definition.references or ():
            is_qualified = reference.subject.startswith(":.")
            subject = reference.subject if is_qualified else self._subject_prefix + reference.subject
            path = f"subjects/{quote(subject, safe='')}/versions/{reference.version}?deleted=true"
            if path not in visited_paths and len(visited_paths) < MAX_SCHEMA_REFERENCES:
                visited_paths.add(path)
                referenced_definition = await self._fetch_definition(session, path)
                schema_texts += await self._fetch_schema_texts(session, referenced_definition, visited_paths)
        return [*schema_texts, definition.schema]

    async def _fetch_definition(self, session: aiohttp.ClientSession, path: str) -> _SchemaDefinition:
        response = await self._send_request(session, path)
        if response.status in _INVALID_PATH_STATUSES:
            error_code = response.document.get("error_code") if isinstance(response.document, dict) else None
            if error_code not in _NOT_FOUND_ERROR_CODES:
                # Either the URL is wrong, or the registry cannot parse this ID or has no GUID endpoint.
                await self.check_connection()
            raise InvalidRecordError("unknown_schema", "not found in the schema registry")
        _require_success(response)
        try:
            return msgspec.convert(response.document, _SchemaDefinition, strict=False)
        except msgspec.ValidationError as error:
            raise InvalidRecordError("unknown_schema", f"the registry's response is not valid: {error}") from None

    async def _send_request(self, session: aiohttp.ClientSession, path: str) -> _Response:
        headers = await self._build_headers()
        try:
            async with session.get(f"{self._url}/{path}", headers=headers, ssl=self._ssl_context) as response:
                body = await response.read()
        except aiohttp.ClientConnectorCertificateError as error:
            cause = describe_certificate_error(error.certificate_error, f"{_VARIABLE}_CA_FILE")
            raise ServiceUnavailableError(f"cannot use {_VARIABLE}: {cause}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ServiceUnavailableError(f"cannot use {_VARIABLE} ({type(error).__name__})") from None
        try:
            return _Response(response.status, msgspec.json.decode(body))
        except msgspec.DecodeError, UnicodeDecodeError:
            return _Response(response.status, None)

    async def _build_headers(self) -> dict[str, str]:
        if self._token_source is None:
            return self._headers
        try:
            return self._headers | {"Authorization": f"Bearer {await self._token_source.get_token()}"}
        except TurnstreamError as error:  # the worker waits, as it does when the registry refuses its credentials
            raise ServiceUnavailableError(str(error)) from None


def _build_token_options(settings: Settings) -> TokenOptions:
    return TokenOptions(
        variable_prefix=_VARIABLE,
        token_file=settings.schema_registry_token_file,
        token_url=settings.schema_registry_token_url,
        scope=settings.schema_registry_token_scope,
        client_id=settings.schema_registry_username,
        client_secret=settings.schema_registry_password,
        ca_file=settings.schema_registry_ca_file,
    )


def _create_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT_SECONDS))


def _require_success(response: _Response) -> None:
    if response.status != HTTPStatus.OK:
        raise ServiceUnavailableError(f"{_VARIABLE} returned HTTP {response.status}; check its URL and credentials")
    if response.document is None:
        raise ServiceUnavailableError(f"{_VARIABLE} did not return JSON; check its URL")
