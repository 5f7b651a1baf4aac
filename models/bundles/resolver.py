"""Resolution of a user-supplied model name to a bundle, and comparison of two bundles' labels."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from models.bundles.bundle import MANIFEST_NAME, TASKS, Bundle, Task, load_bundle
from models.bundles.starters import list_starters, load_starter
from models.errors import TurnstreamError

if TYPE_CHECKING:
    from models.bundles.registry import Registry

CURRENT_NAME = "current"
TENANT_PREFIX = f"{CURRENT_NAME}:"


@dataclass(frozen=True)
class BundleSet:
    """The bundle of each tenant that has its own, and the `default` bundle for all other conversations."""

    default: Bundle
    by_tenant: Mapping[str, Bundle] = field(default_factory=dict)


def resolve_bundle(name: str | os.PathLike[str], registry_url: str | None) -> Bundle:
    """Load the bundle that `name` identifies.

    Args:
        name: In order of precedence, a bundle directory, a starter name, or in the registry: `current`,
            `current:TENANT` or a version.
        registry_url: The registry's directory or URL. If it is None or empty, no registry is searched.
    """
    name = os.fspath(name)
    if (Path(name) / MANIFEST_NAME).is_file():
        return load_bundle(Path(name))
    if name in list_starters():
        return load_starter(name)
    if registry_url and (name == CURRENT_NAME or name.startswith(TENANT_PREFIX)):
        tenant = None if name == CURRENT_NAME else name.removeprefix(TENANT_PREFIX)
        return _load_current_bundle(_open_registry(registry_url), tenant)
    if registry_url and name.isalnum():
        return _open_registry(registry_url).load_bundle(name)
    raise TurnstreamError(
        f"no model `{name}`: specify a directory that contains {MANIFEST_NAME}, "
        f"a starter ({', '.join(list_starters())}), or a version with TURNSTREAM_REGISTRY set"
    )


def resolve_bundle_set(name: str | os.PathLike[str], *, has_tenants: bool) -> BundleSet:
    """Load the bundle that `name` identifies, or for `current` with `has_tenants`, every tenant's current bundle.

    As in a worker, `TURNSTREAM_REGISTRY` names the registry, and `TURNSTREAM_MODEL` the default bundle of a registry
    in which only tenants have versions.
    """
    registry_url = os.environ.get("TURNSTREAM_REGISTRY")
    if not (has_tenants and registry_url and name == CURRENT_NAME) or Path(name, MANIFEST_NAME).is_file():
        return BundleSet(resolve_bundle(name, registry_url))
    registry = _open_registry(registry_url)
    routing = registry.read_routing()
    load_version = cache(registry.load_bundle)
    by_tenant = {
        tenant: load_version(version)
        for tenant in routing.list_tenants()
        if (version := routing.get_route(tenant).current)
    }
    if by_tenant and not routing.current:
        name = os.environ.get("TURNSTREAM_MODEL") or "starter"
    return BundleSet(resolve_bundle(name, registry_url), by_tenant)


def describe_label_changes(old_bundle: Bundle, new_bundle: Bundle) -> list[str]:
    """Return message lines that list the labels that `new_bundle` adds and removes."""
    lines = []
    for task in TASKS:
        old_labels = _read_labels(old_bundle, task)
        new_labels = _read_labels(new_bundle, task)
        for verb, labels in (("gain", new_labels - old_labels), ("lose", old_labels - new_labels)):
            if labels:
                lines.append(f"consumers {verb} the {task} {', '.join(sorted(labels))}")
    return lines or [f"the labels are those of version {old_bundle.version}"]


def _open_registry(url: str) -> Registry:
    from models.bundles.registry import Registry  # fsspec is slow to import

    return Registry(url)


def _load_current_bundle(registry: Registry, tenant: str | None) -> Bundle:
    routing = registry.read_routing()
    if tenant is not None:
        routing.require_tenant(tenant)  # a misspelt name must not select the default
    version = routing.resolve_route(tenant).current
    if not version:
        raise TurnstreamError(f"the registry {registry.redacted_url} has no `current` version; publish one first")
    return registry.load_bundle(version)


def _read_labels(bundle: Bundle, task: Task) -> set[str]:
    return set(filter(None, bundle.read_model_info(task).labels)) if task in bundle.tasks else set()
