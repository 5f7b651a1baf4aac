"""Bearer tokens for Kafka and the schema registry, from a file or from the OAuth 2.0 client credentials grant."""

import time
from base64 import b64encode
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, NamedTuple, Protocol
from urllib.parse import quote_plus

import aiohttp
import msgspec
import regex
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from models.errors import ServiceUnavailableError, TurnstreamError
from stream_app.kafka.tls import create_ssl_context, describe_certificate_error

REQUEST_TIMEOUT_SECONDS = 5
RETRY_INTERVAL_SECONDS = 1  # aiokafka reconnects many times a second
REFRESH_FRACTION = 0.8  # of a token's lifetime, as in the Java client
DEFAULT_LIFETIME_SECONDS = 60  # `expires_in` is optional
_TOKEN_PATTERN = r"\A[!-~]+\Z"  # printable ASCII, which cannot end an HTTP header or a SASL field


class TokenSource(Protocol):
    """Provides access tokens. It may be used from several event loops."""

    async def get_token(self) -> str:
        """Return an unexpired token.

        Raises:
            ServiceUnavailableError: The issuer is not responding; a retry may succeed.
            TurnstreamError: The configuration is wrong.
        """


@dataclass(frozen=True, kw_only=True, repr=False)
class TokenOptions:
    """One service's token settings, whose variables start with `variable_prefix`."""

    variable_prefix: str
    token_file: str | None
    token_url: str | None
    scope: str | None
    client_id: str | None
    client_secret: str | None
    ca_file: str | None


def create_token_source(options: TokenOptions) -> TokenSource:
    """Return the source for `options`, which must have a token file or a token URL."""
    if options.token_file:
        return _TokenFile(Path(options.token_file), f"{options.variable_prefix}_TOKEN_FILE")
    return _ClientCredentialsGrant(options)


def build_basic_authorization(username: str, password: str) -> str:
    """Return the `Authorization` header value for HTTP basic authentication."""
    return f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}"


class KafkaTokenProvider(AbstractTokenProvider):
    """Adapts `source` to aiokafka's OAUTHBEARER interface."""

    def __init__(self, source: TokenSource, sasl_extensions: dict[str, str]) -> None:
        self.source = source
        self._sasl_extensions = sasl_extensions

    async def token(self) -> str:
        """Return a token, or raise `KafkaConnectionError`. Other exception types end aiokafka's background tasks."""
        try:
            return await self.source.get_token()
        except TurnstreamError as error:
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        """Return the SASL extensions."""
        return self._sasl_extensions


class _TokenFile:
    """Reads the file on every call, because another process renews it."""

    def __init__(self, path: Path, variable: str) -> None:
        self._path = path
        self._variable = variable

    async def get_token(self) -> str:
        try:
            token = self._path.read_text(errors="replace").strip()
        except OSError as error:
            # The path is omitted, since a user may have set the variable to the token itself.
            raise TurnstreamError(f"cannot read {self._variable}: {error.strerror}") from None
        if not regex.match(_TOKEN_PATTERN, token):
            raise TurnstreamError(f"{self._variable} is not valid: expected a file that contains only the token")
        return token


class _TokenResponse(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=_TOKEN_PATTERN)]
    expires_in: float | None = None


class _CachedToken(NamedTuple):
    token: str
    expires_at: float  # time.monotonic()


class _ClientCredentialsGrant:
    """Requests and caches tokens (RFC 6749, section 4.4). If a refresh fails, a token is used until it expires."""

    def __init__(self, options: TokenOptions) -> None:
        self._options = options
        self._variable = f"{options.variable_prefix}_TOKEN_URL"
        self._ssl_context = create_ssl_context(options.variable_prefix, options.ca_file)
        self._ssl_context.load_default_certs()  # a public issuer may serve a cluster that has a private CA
        self._cached = _CachedToken("", expires_at=0)
        self._next_request_at = 0.0
        self._last_error = TurnstreamError(f"{self._variable} returned an expired token")

    async def get_token(self) -> str:
        now = time.monotonic()
        if now >= self._next_request_at:
            try:
                response = await self._request_token()
            except TurnstreamError as error:
                self._last_error = error
                self._next_request_at = time.monotonic() + RETRY_INTERVAL_SECONDS
            else:
                lifetime_seconds = response.expires_in or DEFAULT_LIFETIME_SECONDS
                self._cached = _CachedToken(response.access_token, now + lifetime_seconds)
                self._next_request_at = now + REFRESH_FRACTION * lifetime_seconds
        if now >= self._cached.expires_at:
            raise self._last_error.with_traceback(None)
        return self._cached.token

    async def _request_token(self) -> _TokenResponse:
        options = self._options
        form = {"grant_type": "client_credentials"}
        if options.scope:
            form["scope"] = options.scope
        # Section 2.3.1 requires form encoding of both credentials.
        credentials = (quote_plus(options.client_id or ""), quote_plus(options.client_secret or ""))
        headers = {"Authorization": build_basic_authorization(*credentials)}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT_SECONDS)) as session,
                session.post(
                    options.token_url or "", data=form, headers=headers, ssl=self._ssl_context, allow_redirects=False
                ) as response,
            ):
                body = await response.read()
        except aiohttp.ClientConnectorCertificateError as error:
            cause = describe_certificate_error(error.certificate_error, f"{options.variable_prefix}_CA_FILE")
            raise TurnstreamError(f"cannot use {self._variable}: {cause}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ServiceUnavailableError(f"cannot reach {self._variable} ({type(error).__name__})") from None
        return self._parse_response(response.status, body)

    def _parse_response(self, status: int, body: bytes) -> _TokenResponse:
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
            raise ServiceUnavailableError(f"{self._variable} returned HTTP {status}")
        if status != HTTPStatus.OK:
            raise TurnstreamError(
                f"{self._variable} returned HTTP {status}; check the URL, "
                f"and {self._options.variable_prefix}_USERNAME, _PASSWORD and _TOKEN_SCOPE"
            )
        try:
            return msgspec.json.decode(body, type=_TokenResponse, strict=False)  # some issuers quote `expires_in`
        except msgspec.DecodeError, UnicodeDecodeError:
            raise TurnstreamError(f"{self._variable} did not return JSON with a valid `access_token`") from None
