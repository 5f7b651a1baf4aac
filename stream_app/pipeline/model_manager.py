"""The worker's loaded model versions: registry polling, selection by tenant and canary, and unloading."""

import asyncio
import ctypes
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from prometheus_client import CollectorRegistry

from models.bundles.bundle import Bundle
from models.bundles.registry import Registry
from models.bundles.resolver import resolve_bundle
from models.bundles.routing import Route, Routing, describe_tenant_scope
from models.bundles.starters import list_starters, load_starter
from models.errors import TurnstreamError, UnknownVersionError
from models.inference.model import LoadedModel
from models.inference.validation import load_and_validate_model
from stream_app.observability.metrics import ModelMetrics, ServedVersions
from stream_app.settings import Settings

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1.0
LOAD_RETRY_SECONDS = 5.0
# Above this, or twice the number of routed versions if that is more, an unused version is unloaded before its
# conversations time out.
MAX_LOADED_VERSIONS = 8


class ModelNotLoadedError(Exception):
    """The engine needs a version that is not loaded. The caller loads `version` and runs the engine again."""

    def __init__(self, version: str) -> None:
        super().__init__(version)
        self.version = version


class _LoadedRoute(NamedTuple):
    """A resolved route and its models. After a load failure, `current` is not the version that `route` names."""

    route: Route
    current: LoadedModel
    canary: LoadedModel | None = None


def _log_route_changes(tenant: str | None, previous: _LoadedRoute, loaded: _LoadedRoute) -> None:
    scope = describe_tenant_scope(tenant)
    fraction = loaded.route.canary_fraction
    if loaded.current is not previous.current:
        logger.info("serving version %s%s", loaded.current.version, scope)
    if loaded.canary and (loaded.canary is not previous.canary or fraction != previous.route.canary_fraction):
        logger.info("serving canary %s to %g%% of new conversations%s", loaded.canary.version, 100 * fraction, scope)


def _trim_heap() -> None:
    """Return freed memory to the OS. glibc retains an unloaded model's memory in fragments that are not reused."""
    malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if malloc_trim:
        malloc_trim(0)


class ModelManager:
    """The worker's `ModelSelector`. `select_model` and `get_model` may be called from the engine's thread.

    The constructor loads every route's current version, or the default model `settings.model` if the default route
    has none. It raises if the default fails to load. After that, a route whose new version fails keeps its model.

    Attributes:
        unavailable_tenants: The tenants whose current version has not loaded since the start. The caller must not
            label their conversations. A tenant is never added.
    """

    def __init__(self, settings: Settings, metrics_registry: CollectorRegistry | None = None) -> None:
        self._settings = settings
        self._metrics = ModelMetrics(metrics_registry)
        self._executor = ThreadPoolExecutor(1)  # one thread, so that every load reuses one malloc arena
        self._registry = Registry(settings.registry) if settings.registry else None
        self._routing = self._registry.read_routing() if self._registry else Routing()
        self._is_serving_default = self._routing.current is None
        self._models: dict[str, LoadedModel] = {}
        self._last_used_at: dict[str, float] = {}
        self._failed_at: dict[str | None, float] = {}
        if self._registry and self._is_serving_default:
            logger.warning(
                "the registry %s %s: serving %s until a version is published",
                self._registry.redacted_url,
                "has no default version" if self._routing.tenants else "is empty",
                settings.model,
            )
        # By tenant, and the default under None. It is replaced as a whole, because the engine's thread reads it.
        self._routes: dict[str | None, _LoadedRoute] = {}
        for tenant in [None, *self._routing.list_tenants()]:
            if model := self._load_initial_model(tenant):
                self._routes[tenant] = _LoadedRoute(self._routing.resolve_route(tenant), model)
                logger.info("serving version %s%s", model.version, describe_tenant_scope(tenant))
        self.unavailable_tenants = frozenset(self._routing.list_tenants()).difference(self._routes)
        self._current_model_count = len(self._models)

    def select_model(self, conversation_id: str, tenant: str | None = None) -> LoadedModel:
        """Return the model for a new conversation."""
        route, current, canary = self._get_route(tenant)
        return canary if canary and route.is_routed_to_canary(conversation_id) else current

    def get_model(self, version: str, tenant: str | None = None) -> LoadedModel | None:
        """Return the model of an open conversation, or None if `version` is retired for `tenant` or failed to load.

        Raises:
            ModelNotLoadedError: `version` must be loaded with `load_model` first.
        """
        route, current, _ = self._get_route(tenant)
        if version == current.version:
            return current
        if version in route.retired or version in self._failed_at:
            return None
        model = self._models.get(version)
        if model is None:
            raise ModelNotLoadedError(version)
        self._last_used_at[version] = time.monotonic()
        return model

    def get_current_model_count(self) -> int:
        """Return the number of distinct models that are current for a tenant or by default."""
        return self._current_model_count

    async def load_model(self, version: str | None, tenant: str | None = None) -> LoadedModel | None:
        """Load `version`, or the default model for None, on a thread. Return None if it fails to load.

        `tenant` is the tenant whose route needs `version`, for the error message.
        """
        if version in self._failed_at:
            return None
        if version in self._models:
            return self._register_model(self._models[version])
        try:
            model = await self._run_in_thread(lambda: load_and_validate_model(self._load_bundle(version)))
        except Exception as error:  # whatever the cause, the worker continues with its current model
            self._record_load_failure(version, tenant, error, has_model=tenant not in self.unavailable_tenants)
            return None
        return self._register_model(model)

    async def apply_routing(self, routing: Routing | None = None) -> None:
        """Serve the versions of `routing` that load, and unload unused ones. The default is the last routing."""
        routing = routing or self._routing
        default = await self._load_default_route(routing)
        routes: dict[str | None, _LoadedRoute] = {None: default}
        for tenant in routing.list_tenants():
            if tenant_route := await self._load_tenant_route(routing, tenant, default):
                routes[tenant] = tenant_route
        for route_tenant, loaded in routes.items():
            _log_route_changes(route_tenant, self._get_route(route_tenant), loaded)
        self._routing = routing
        self._routes = routes
        self.unavailable_tenants = frozenset(routing.list_tenants()).difference(routes)
        self._current_model_count = len({loaded.current for loaded in routes.values()})
        self._expire_load_failures()
        if self._unload_unused_models():
            await self._run_in_thread(_trim_heap)
        served_versions = {
            tenant: ServedVersions(current.version, canary.version if canary else None)
            for tenant, (_, current, canary) in routes.items()
        }
        self._metrics.set_versions(self._models, served_versions)

    async def poll_registry(self) -> None:
        """Apply the registry's routing periodically until cancelled."""
        last_error_message = None
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            routing = None
            try:
                if self._registry:
                    routing = await self._run_in_thread(self._registry.poll_routing)
                last_error_message = None
            except TurnstreamError as error:
                self._metrics.registry_errors.inc()
                if str(error) != last_error_message:
                    last_error_message = str(error)
                    logger.error("still serving version %s: %s", self._routes[None].current.version, error)
            await self.apply_routing(routing)

    def _get_route(self, tenant: str | None) -> _LoadedRoute:
        routes = self._routes
        return routes.get(tenant) or routes[None]

    def _register_model(self, model: LoadedModel) -> LoadedModel:
        """Mark the version of `model` as loaded and used, and return the first model that was loaded for it."""
        self._last_used_at[model.version] = time.monotonic()
        return self._models.setdefault(model.version, model)

    def _record_load_failure(
        self, version: str | None, tenant: str | None, error: Exception, *, has_model: bool
    ) -> None:
        self._metrics.bundle_errors.inc()
        effect = "new conversations stay on their previous version" if has_model else "its records become dead letters"
        logger.error("cannot load version %s%s; %s: %s", version, describe_tenant_scope(tenant), effect, error)
        self._failed_at[version] = time.monotonic()

    def _load_initial_model(self, tenant: str | None) -> LoadedModel | None:
        version = self._routing.get_route(tenant).current
        if tenant is not None and version is None:
            return self._routes[None].current
        if version in self._models:
            return self._models[version]
        try:
            return self._register_model(load_and_validate_model(self._load_bundle(version)))
        except Exception as error:  # whatever the cause, the other tenants are served
            if tenant is None:
                raise
            self._record_load_failure(version, tenant, error, has_model=False)
            return None

    async def _load_default_route(self, routing: Routing) -> _LoadedRoute:
        current = await self.load_model(routing.current) if routing.current or not self._is_serving_default else None
        if current:
            self._is_serving_default = routing.current is None
        canary = await self.load_model(routing.canary) if routing.canary else None
        return _LoadedRoute(routing.resolve_route(None), current or self._routes[None].current, canary)

    async def _load_tenant_route(self, routing: Routing, tenant: str, default: _LoadedRoute) -> _LoadedRoute | None:
        route = routing.resolve_route(tenant)
        own_version = routing.get_route(tenant).current
        current = await self.load_model(own_version, tenant) if own_version else default.current
        if current is None and tenant in self.unavailable_tenants:
            return None
        canary = await self.load_model(route.canary, tenant) if route.canary else None
        return _LoadedRoute(route, current or self._routes.get(tenant, default).current, canary)

    async def _run_in_thread[T](self, function: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, function)

    def _expire_load_failures(self) -> None:
        cutoff = time.monotonic() - LOAD_RETRY_SECONDS
        self._failed_at = {version: failed_at for version, failed_at in self._failed_at.items() if failed_at > cutoff}

    def _unload_unused_models(self) -> bool:
        """Unload retired and idle versions, least recently used first. Return whether any was unloaded."""
        now = time.monotonic()
        initial_count = len(self._models)
        routes = self._routes.values()
        routed_models = {model for loaded in routes for model in (loaded.current, loaded.canary) if model}
        for version in sorted(self._models, key=self._last_used_at.__getitem__):
            if self._models[version] in routed_models:
                continue
            is_over_limit = len(self._models) > max(MAX_LOADED_VERSIONS, 2 * len(routed_models))
            unload_timeout_seconds = POLL_INTERVAL_SECONDS if is_over_limit else self._settings.idle_seconds
            is_retired = all(version in loaded.route.retired for loaded in routes)
            if is_retired or now - self._last_used_at[version] > unload_timeout_seconds:
                del self._models[version]
                del self._last_used_at[version]
        return len(self._models) < initial_count

    def _load_bundle(self, version: str | None) -> Bundle:
        if version is None:
            return self._load_default_bundle()
        try:
            if self._registry is None:
                raise UnknownVersionError(f"version {version} is not available, and TURNSTREAM_REGISTRY is not set")
            return self._registry.load_bundle(version)
        except TurnstreamError:  # includes an unavailable registry
            for bundle in self._load_unpublished_bundles():
                if bundle.version == version:
                    return bundle
            raise

    def _load_default_bundle(self) -> Bundle:
        return resolve_bundle(self._settings.model, self._settings.registry)

    def _load_unpublished_bundles(self) -> Iterator[Bundle]:
        """Yield the bundles on which a conversation may have started before the first publish."""
        yield self._load_default_bundle()
        yield from map(load_starter, list_starters())
