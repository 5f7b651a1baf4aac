"""`turnstream models prune`."""

import asyncio
from datetime import UTC, datetime

import click

from models.bundles.registry import Registry
from models.bundles.routing import Routing
from models.errors import TurnstreamError
from models.inference.state import deserialize_state
from stream_app.settings import Settings
from stream_app.state.connection import open_redis
from stream_app.state.keys import ALL_STATES_PATTERN
from stream_app.state.store import CHECKPOINT_FIELD

ROUTING_PROPAGATION_SECONDS = 6  # after this delay, no worker starts a conversation on a replaced version


async def prune_versions(registry: Registry, keep_count: int, settings: Settings) -> None:
    """Delete the versions that are neither routed to, nor in use, nor among the newest `keep_count`."""
    routing = registry.read_routing()
    candidates = routing.list_prunable_versions(keep_count)
    if not candidates:
        click.echo("there is nothing to prune", err=True)
        return
    routing_age_seconds = (datetime.now(UTC) - datetime.fromisoformat(routing.created_at)).total_seconds()
    await asyncio.sleep(ROUTING_PROPAGATION_SECONDS - max(0, routing_age_seconds))
    versions_in_use = await _find_versions_in_use(routing, settings)
    for version in candidates:
        if version in versions_in_use:
            click.echo(f"kept {version}: open conversations still use it", err=True)
        else:
            registry.prune_version(version)
            click.echo(version)


async def _find_versions_in_use(routing: Routing, settings: Settings) -> set[str]:
    """Return the versions that conversations continue on, in every consumer group that uses this Redis."""
    retired = {tenant: routing.resolve_route(tenant).retired for tenant in [None, *routing.list_tenants()]}
    async with open_redis(settings) as redis:
        keys = [key async for key in redis.scan_iter(ALL_STATES_PATTERN, count=1000)]
        if not keys:
            raise TurnstreamError("Redis holds no worker's state; set TURNSTREAM_REDIS_URL to the workers' Redis")
        versions = set()
        for key in keys:
            if not await redis.hget(key, CHECKPOINT_FIELD):
                raise TurnstreamError(f"a worker is restoring {key.decode()}; prune when the workers are ready")
            async for _, data in redis.hscan_iter(key, count=1000):
                state = deserialize_state(data)
                if state and state.version not in retired.get(state.tenant, routing.retired):
                    versions.add(state.version)
        return versions
