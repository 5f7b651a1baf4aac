"""The assignment of published versions to tenants and conversations, and its transitions."""

from typing import Self

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace
from xxhash import xxh3_64_intdigest

from models.errors import TurnstreamError, UnknownVersionError

ROUTING_FORMAT_VERSION = 2  # adds `tenants`. An entry without tenants has format 1, which older releases read.
MAX_TENANT_COUNT = 1000
MAX_TENANT_LENGTH = 128


class Route(msgspec.Struct, frozen=True, kw_only=True):
    """The versions of one tenant, or the default versions."""

    current: str | None = None  # None for a tenant that uses the default's current version
    rollback_stack: tuple[str, ...] = msgspec.field(name="earlier", default=())  # formerly current; oldest first
    canary: str | None = None
    canary_fraction: float = msgspec.field(name="share", default=0)
    retired: tuple[str, ...] = ()  # running conversations must leave these versions

    def is_routed_to_canary(self, conversation_id: str) -> bool:
        """Return whether a new conversation uses the canary.

        The result is the same on every worker, and raising `canary_fraction` only adds conversations.
        """
        return xxh3_64_intdigest(f"{self.canary} {conversation_id}".encode()) < self.canary_fraction * 2**64

    def end_canary(self, version: str) -> Self:
        """Remove the canary if it is `version`."""
        return replace(self, canary=None, canary_fraction=0) if version == self.canary else self


class Routing(msgspec.Struct, frozen=True, kw_only=True):
    """One immutable entry of the registry's routing log. Each transition returns a new `Routing`.

    The fields from `current` to `retired` are the default `Route`, which a `tenant` of None selects.
    """

    format: int = 1
    revision: int = msgspec.field(name="number", default=0)  # 1-based position in the log; 0 if the log is empty
    created_at: str = msgspec.field(name="time", default="")  # ISO 8601
    action: str = ""  # describes the transition for `turnstream models history`
    published: tuple[str, ...] = ()  # oldest first
    current: str | None = None
    rollback_stack: tuple[str, ...] = msgspec.field(name="earlier", default=())
    canary: str | None = None
    canary_fraction: float = msgspec.field(name="share", default=0)
    retired: tuple[str, ...] = ()
    tenants: dict[str, Route] | UnsetType = UNSET  # UNSET is not encoded
    changed_tenant: str | UnsetType = msgspec.field(name="tenant", default=UNSET)  # the tenant that `action` applied to

    def __post_init__(self) -> None:
        for tenant in self.list_tenants():
            validate_tenant_name(tenant)

    def list_tenants(self) -> list[str]:
        """Return the sorted names of the tenants that have a route."""
        return sorted(self.tenants or ())

    def get_route(self, tenant: str | None) -> Route:
        """Return the route that is stored for `tenant`. It is empty for an unknown tenant."""
        if tenant is None:
            return Route(**{name: getattr(self, name) for name in Route.__struct_fields__})
        return (self.tenants or {}).get(tenant, Route())

    def resolve_route(self, tenant: str | None) -> Route:
        """Return the route in effect for `tenant`.

        A tenant with its own current version is independent of the default route. Any other tenant inherits the
        default's current and retired versions, and the default's canary unless it has its own or has retired that one.
        """
        route = self.get_route(tenant)
        if tenant is None or route.current:
            return route
        if not route.canary and self.canary not in route.retired:
            route = replace(route, canary=self.canary, canary_fraction=self.canary_fraction)
        retired = tuple(dict.fromkeys((*self.retired, *route.retired)))
        return replace(route, current=self.current, retired=_exclude_versions(retired, self.current, route.canary))

    def list_prunable_versions(self, keep_count: int) -> list[str]:
        """Return the published versions except the newest `keep_count` and those that a route requires.

        A route requires its current version, its canary and its rollback target.
        """
        routes = map(self.get_route, [None, *self.list_tenants()])
        required = {each for route in routes for each in (route.current, route.canary, *route.rollback_stack[-1:])}
        candidates = self.published[: max(0, len(self.published) - keep_count)]
        return [version for version in candidates if version not in required]

    def publish_version(self, version: str) -> Self:
        """Make `version` the newest published version."""
        return replace(self, published=(*_exclude_versions(self.published, version), version))

    def promote_version(self, version: str, tenant: str | None = None) -> Self:
        """Make `version` current, and push the previous current version onto the rollback stack."""
        self._require_published(version)
        route = self.get_route(tenant)
        rollback_stack = (*route.rollback_stack, route.current) if route.current else route.rollback_stack
        route = replace(
            route,
            current=version,
            rollback_stack=_exclude_versions(rollback_stack, version),
            retired=_exclude_versions(self.resolve_route(tenant).retired, version),  # inherited ones stay retired
        )
        return self._replace_route(tenant, route.end_canary(version))

    def set_canary(self, version: str, fraction: float, tenant: str | None = None) -> Self:
        """Route `fraction` of new conversations to `version`. A `fraction` of 0 ends that version's canary."""
        self._require_published(version)
        route = self.get_route(tenant)
        if not fraction and version == route.canary:
            return self._replace_route(tenant, route.end_canary(version))
        if version == self.resolve_route(tenant).current:
            raise TurnstreamError(f"version {version} is already current; publish a canary with --no-promote")
        if not fraction:
            return self
        retired = _exclude_versions(route.retired, version)
        return self._replace_route(tenant, replace(route, canary=version, canary_fraction=fraction, retired=retired))

    def retire_version(self, version: str, tenant: str | None = None) -> Self:
        """Take `version` out of service for one route, including for its running conversations."""
        self._require_published(version)
        if version == self.resolve_route(tenant).current:
            raise TurnstreamError(f"version {version} is current; promote another version first, or roll back")
        return self._retire_in_route(version, tenant, self.get_route(tenant))

    def roll_back(self, tenant: str | None = None) -> Self:
        """Retire the route's canary if it has one, and otherwise its current version."""
        route = self.get_route(tenant)
        if route.canary:
            return self._retire_in_route(route.canary, tenant, route)
        if not route.current:
            scope = describe_tenant_scope(tenant)
            raise TurnstreamError(f"no version has been promoted{scope}, so there is nothing to roll back")
        previous = route.rollback_stack[-1] if route.rollback_stack else None
        restored_route = replace(route, current=previous, rollback_stack=route.rollback_stack[:-1])
        return self._retire_in_route(route.current, tenant, restored_route)

    def remove_tenant(self, tenant: str) -> Self:
        """Delete the route of `tenant`, whose new conversations then use the default route."""
        self.require_tenant(tenant)
        return self._replace_route(tenant, Route())

    def prune_version(self, version: str) -> Self:
        """Remove `version` from the published versions."""
        if version not in self.list_prunable_versions(keep_count=0):
            raise TurnstreamError(f"version {version} is now in use or was already pruned; pruning stopped")
        routing = replace(self, published=_exclude_versions(self.published, version))
        for tenant in [None, *self.list_tenants()]:
            route = self.get_route(tenant)
            if version in route.rollback_stack:
                rollback_stack = _exclude_versions(route.rollback_stack, version)
                routing = routing._replace_route(tenant, replace(route, rollback_stack=rollback_stack))
        return routing

    def require_tenant(self, tenant: str) -> None:
        """Raise `TurnstreamError` if `tenant` has no route."""
        if tenant not in (self.tenants or ()):
            raise TurnstreamError(f"the registry has no tenant {tenant!r}; see `turnstream models list`")

    def _retire_in_route(self, version: str, tenant: str | None, route: Route) -> Self:
        route = replace(
            route,
            retired=(*_exclude_versions(route.retired, version), version),
            rollback_stack=_exclude_versions(route.rollback_stack, version),
        )
        return self._replace_route(tenant, route.end_canary(version))

    def _replace_route(self, tenant: str | None, route: Route) -> Self:
        if tenant is None:
            return replace(self, **asdict(route))
        validate_tenant_name(tenant)
        tenants = {**(self.tenants or {}), tenant: route}
        if route == Route():
            del tenants[tenant]
        if len(tenants) > MAX_TENANT_COUNT:
            raise TurnstreamError(
                f"the registry is at its limit of {MAX_TENANT_COUNT} tenants; see `turnstream models remove-tenant`"
            )
        return replace(self, format=ROUTING_FORMAT_VERSION if tenants else 1, tenants=tenants or UNSET)

    def _require_published(self, version: str) -> None:
        if version not in self.published:
            raise UnknownVersionError(f"the registry has no version `{version}`; see `turnstream models list`")


def describe_tenant_scope(tenant: str | None) -> str:
    """Return the phrase that restricts a message to `tenant`. It is empty for the default route."""
    return "" if tenant is None else f" for tenant {tenant!r}"


def validate_tenant_name(tenant: str) -> None:
    """Raise `TurnstreamError` unless `tenant` is safe to print in logs, metrics and terminals."""
    if not (0 < len(tenant) <= MAX_TENANT_LENGTH and tenant.isprintable() and tenant == tenant.strip()):
        raise TurnstreamError(
            f"a tenant name must have 1 to {MAX_TENANT_LENGTH} printable characters, without surrounding spaces; "
            f"got {tenant[: MAX_TENANT_LENGTH + 1]!r}"
        )


def _exclude_versions(versions: tuple[str, ...], *excluded: str | None) -> tuple[str, ...]:
    return tuple(version for version in versions if version not in excluded)
