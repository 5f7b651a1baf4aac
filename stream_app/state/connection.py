"""Redis clients for a standalone server, a primary discovered through Sentinel, or a cluster."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from redis.asyncio import Redis
from redis.asyncio.sentinel import MasterNotFoundError
from redis.backoff import NoBackoff
from redis.exceptions import (
    AuthenticationError,
    AuthenticationWrongNumberOfArgsError,
    AuthorizationError,
    NoPermissionError,
    RedisClusterException,
    RedisError,
)

from models.errors import ServiceUnavailableError, TurnstreamError
from stream_app.kafka.tls import describe_certificate_error
from stream_app.settings import Settings, parse_addresses

REDIS_ERRORS = (RedisError, RedisClusterException)
SOCKET_TIMEOUT_SECONDS = 5
DEFAULT_SENTINEL_PORT = 26379
_CONFIGURATION_ERRORS = (
    AuthenticationError,
    AuthenticationWrongNumberOfArgsError,
    AuthorizationError,
    NoPermissionError,
    PermissionError,
    ssl.SSLError,
    TypeError,  # an unknown query parameter in the URL
)
_TLS_DISCONNECTION_ERRORS = (ssl.SSLEOFError, ssl.SSLSyscallError, ssl.SSLZeroReturnError)


@asynccontextmanager
async def open_redis(settings: Settings) -> AsyncIterator[Redis]:
    """Connect to Redis, and close the client on exit.

    Raises:
        ServiceUnavailableError: The server is not responding; a retry may succeed.
        TurnstreamError: The URL is invalid, or the TLS handshake or authentication failed.
    """
    redis = _create_client(settings, "redis.asyncio")
    try:
        try:
            await redis.ping()
        except MasterNotFoundError as error:
            raise _classify_connection_error(await _find_sentinel_error(redis) or error) from None
        except (TypeError, OSError, *REDIS_ERRORS) as error:
            raise _classify_connection_error(error) from None
        yield redis
    finally:
        await redis.aclose()


def create_blocking_client(settings: Settings) -> Any:
    """Return a synchronous client of the same Redis as `open_redis`."""
    return _create_client(settings, "redis")


def _create_client(settings: Settings, package_name: str) -> Any:
    """Create a client from `redis` or `redis.asyncio`, which have the same interface."""
    package = import_module(package_name)
    options = {
        # After a failure, the worker recovers from the stored checkpoint.
        "retry": import_module(f"{package_name}.retry").Retry(NoBackoff(), retries=0),
        "socket_timeout": SOCKET_TIMEOUT_SECONDS,
        "socket_connect_timeout": SOCKET_TIMEOUT_SECONDS,
        "max_connections": 4096,
    }
    try:
        if settings.redis_cluster:
            return package.RedisCluster.from_url(settings.redis_url, **options)
        if settings.redis_sentinels:
            return _create_sentinel_client(settings, package, settings.redis_sentinels, options)
        return package.Redis.from_url(settings.redis_url, **options)
    except ValueError, TypeError, KeyError:
        raise TurnstreamError("TURNSTREAM_REDIS_URL is not valid: expected redis://host:port") from None
    except REDIS_ERRORS as error:  # the synchronous cluster client connects in its constructor
        raise _classify_connection_error(error) from None


def _create_sentinel_client(
    settings: Settings, package: ModuleType, sentinel_addresses: str, options: dict[str, Any]
) -> Any:
    """Create a client of the primary. The sentinels share its TLS options, but not its credentials."""
    url_options = dict(package.connection.parse_url(settings.redis_url))
    primary_name = url_options.pop("host")
    url_options.pop("port", None)
    use_tls = url_options.pop("connection_class", None) is package.SSLConnection
    tls_options = {name: value for name, value in url_options.items() if name.startswith("ssl_")}
    shared_options = {**options, "ssl": use_tls, **tls_options}
    sentinel = package.Sentinel(
        parse_addresses(sentinel_addresses, DEFAULT_SENTINEL_PORT),
        sentinel_kwargs=shared_options | {"password": settings.redis_sentinel_password},
    )
    return sentinel.master_for(primary_name, **shared_options | url_options)


async def _find_sentinel_error(redis: Redis) -> BaseException | None:
    """Return a sentinel's configuration error, unless another one responds. redis-py reports these only as text."""
    sentinels = redis.connection_pool.sentinel_manager.sentinels
    results = await asyncio.gather(*(sentinel.sentinel_masters() for sentinel in sentinels), return_exceptions=True)
    errors = [result for result in results if isinstance(result, BaseException)]
    return next(filter(_is_configuration_error, errors), None) if len(errors) == len(results) else None


def _classify_connection_error(error: BaseException) -> TurnstreamError:
    for cause in _iter_causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            description = describe_certificate_error(cause, "ssl_ca_certs in TURNSTREAM_REDIS_URL")
            return TurnstreamError(f"cannot use Redis: {description}")
    message = f"cannot use Redis ({str(error)[:300]}); check TURNSTREAM_REDIS_URL, or run `make services`"
    return TurnstreamError(message) if _is_configuration_error(error) else ServiceUnavailableError(message)


def _is_configuration_error(error: BaseException) -> bool:
    return any(
        isinstance(cause, _CONFIGURATION_ERRORS) and not isinstance(cause, _TLS_DISCONNECTION_ERRORS)
        for cause in _iter_causes(error)
    )


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
