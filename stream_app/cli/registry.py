"""`turnstream models`: the subcommands that manage the model registry."""

import os
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import click

from models.errors import TurnstreamError
from stream_app.cli.common import run_async

if TYPE_CHECKING:
    from models.bundles.registry import Registry
    from models.bundles.routing import Route, Routing


def _validate_tenant(context: click.Context, parameter: click.Parameter, tenant: str | None) -> str | None:
    from models.bundles.routing import validate_tenant_name

    if tenant is not None:
        validate_tenant_name(tenant)
    return tenant


_add_tenant_option = click.option(
    "--tenant", callback=_validate_tenant, help="Use this tenant's routing instead of the default routing."
)


@click.group("models")
def models_group() -> None:
    """Publish and manage the versions in TURNSTREAM_REGISTRY."""


@models_group.command("publish")
@click.argument("directory")
@click.option("--promote/--no-promote", default=True, help="Route new conversations to it (the default).")
@_add_tenant_option
def publish_command(directory: str, promote: bool, tenant: str | None) -> None:
    """Validate a bundle, add it to the registry, and print its version."""
    from models.bundles.resolver import describe_label_changes, resolve_bundle
    from models.inference.validation import load_and_validate_model
    from stream_app.settings import load_settings

    settings = load_settings()
    registry = _open_registry()
    bundle = resolve_bundle(directory, settings.registry)
    load_and_validate_model(bundle)
    registry.create_directory()
    current_version = registry.read_routing().resolve_route(tenant).current
    try:
        if current_version:
            current_bundle = registry.load_bundle(current_version)
        else:
            current_bundle = resolve_bundle(settings.model, settings.registry)
        label_changes = describe_label_changes(current_bundle, bundle)
    except TurnstreamError as error:  # an unloadable current version must not block its replacement
        label_changes = [f"cannot compare with the current version: {error}"]
    registry.publish_bundle(bundle, promote=promote, tenant=tenant)
    click.echo("\n".join(label_changes), err=True)
    click.echo(bundle.version)


@models_group.command("list")
@click.option("--tenant", callback=_validate_tenant, help="List only the versions in effect for this tenant.")
def list_command(tenant: str | None) -> None:
    """List the versions and their status, newest first."""
    registry = _open_registry()
    routing = registry.read_routing()
    # In reverse order, so that the earliest entry that lists a version gives its time.
    published_at = {
        version: entry.created_at for entry in reversed(registry.read_history()) for version in entry.published
    }
    route = routing.resolve_route(tenant)
    statuses = defaultdict(list, {version: [status] for version, status in _describe_versions(route).items()})
    if tenant is None:
        for name in routing.list_tenants():
            for version, status in _describe_versions(routing.get_route(name)).items():
                statuses[version].append(f"{status} for {name!r}")
    for version in reversed(routing.published):
        if tenant is None or version in statuses or version in route.rollback_stack:
            click.echo(f"{version}  {published_at.get(version, '')}  {', '.join(statuses[version])}".rstrip())
    if not route.current:
        scope = " to tenants without their own" if routing.tenants else ""
        click.echo(f"no version is promoted, so workers serve the starter{scope}", err=True)


@models_group.command("history")
@click.option("--tenant", callback=_validate_tenant, help="List only the changes that affected this tenant.")
def history_command(tenant: str | None) -> None:
    """List every routing change, oldest first, with the resulting current version of the routing that it changed."""
    from models.bundles.routing import Routing

    for previous, entry in pairwise([Routing(), *_open_registry().read_history()]):
        if tenant is None:
            route = entry.resolve_route(entry.changed_tenant or None)
        else:
            route = entry.resolve_route(tenant)
            if route == previous.resolve_route(tenant):
                continue
        click.echo(f"{entry.created_at}  {entry.action:34}  current: {route.current or 'the starter'}")


@models_group.command("show")
@click.argument("version")
def show_command(version: str) -> None:
    """Print a version's model card."""
    from models.bundles.resolver import resolve_bundle
    from models.io.escaping import escape_terminal_text

    bundle = resolve_bundle(version, os.environ.get("TURNSTREAM_REGISTRY"))
    model_card = bundle.get_file("MODEL_CARD.md").decode(errors="replace")
    click.echo("\n".join(map(escape_terminal_text, model_card.splitlines())))


@models_group.command("promote")
@click.argument("version")
@_add_tenant_option
def promote_command(version: str, tenant: str | None) -> None:
    """Route new conversations to a version. Open conversations keep their version."""
    _validate_version(version)
    _update_routing(f"promote {version}", lambda routing: routing.promote_version(version, tenant), tenant)


@models_group.command("canary")
@click.argument("version")
@click.option("--share", required=True, help="Fraction of new conversations, as 0.1 or 10%. 0 ends the canary.")
@_add_tenant_option
def canary_command(version: str, share: str, tenant: str | None) -> None:
    """Route a stable fraction of new conversations to a version."""
    fraction = _parse_share(share)
    if fraction:
        _validate_version(version)
    action = f"canary {version} at {fraction:g}"
    _update_routing(action, lambda routing: routing.set_canary(version, fraction, tenant), tenant)


@models_group.command("rollback")
@_add_tenant_option
def rollback_command(tenant: str | None) -> None:
    """Retire the canary, or else the current version. Its open conversations switch immediately."""
    _update_routing("rollback", lambda routing: routing.roll_back(tenant), tenant)


@models_group.command("retire")
@click.argument("version")
@_add_tenant_option
def retire_command(version: str, tenant: str | None) -> None:
    """Switch a version's open conversations to the current version."""
    _update_routing(f"retire {version}", lambda routing: routing.retire_version(version, tenant), tenant)


@models_group.command("remove-tenant")
@click.argument("tenant", callback=_validate_tenant)
def remove_tenant_command(tenant: str) -> None:
    """Return a tenant to the default routing. Open conversations keep their version."""
    _update_routing("remove the routing", lambda routing: routing.remove_tenant(tenant), tenant)


@models_group.command("prune")
@click.option(
    "--keep", "keep_count", type=click.IntRange(0), default=5, show_default=True, help="Newest versions to keep."
)
def prune_command(keep_count: int) -> None:
    """Delete old versions that no conversation in Redis uses."""
    from stream_app.cli.prune import prune_versions
    from stream_app.settings import load_settings

    run_async(prune_versions(_open_registry(), keep_count, load_settings()))


def _open_registry() -> Registry:
    from models.bundles.registry import Registry
    from stream_app.settings import load_settings

    url = load_settings().registry
    if url is None:
        raise TurnstreamError("set TURNSTREAM_REGISTRY to the directory or URL that the workers use")
    return Registry(url)


def _describe_versions(route: Route) -> dict[str, str]:
    """Return the status of each version that is current, the canary or retired in `route`."""
    statuses = dict.fromkeys(route.retired, "retired")
    if route.current:
        statuses[route.current] = "current"
    if route.canary:
        statuses[route.canary] = f"canary {route.canary_fraction:.0%}"
    return statuses


def _update_routing(action: str, transition: Callable[[Routing], Routing], tenant: str | None) -> None:
    from models.bundles.routing import describe_tenant_scope

    route = _open_registry().update_routing(action, transition, tenant).resolve_route(tenant)
    message = f"new conversations{describe_tenant_scope(tenant)} use {route.current or 'the starter'}"
    if route.canary:
        message += f", except {route.canary_fraction:.0%} that use {route.canary}"
    click.echo(message, err=True)


def _validate_version(version: str) -> None:
    from models.inference.validation import load_and_validate_model

    load_and_validate_model(_open_registry().load_bundle(version))


def _parse_share(share: str) -> float:
    try:
        fraction = float(share.removesuffix("%")) / (100 if share.endswith("%") else 1)
    except ValueError:
        fraction = None
    if fraction is None or not 0 <= fraction <= 1:
        message = f"expected a number from 0 to 1, or a percentage such as 10%, not {share!r}"
        raise click.BadParameter(message, param_hint="--share")
    return fraction
