"""Tenants' routes, their stored form, and the names that resolve to them."""

import random

import msgspec
import orjson
import pytest

from models.bundles import routing as routing_module
from models.bundles.bundle import Bundle
from models.bundles.registry import Registry
from models.bundles.resolver import resolve_bundle
from models.bundles.routing import MAX_TENANT_LENGTH, Route, Routing
from models.errors import TurnstreamError
from models.inference.state import deserialize_state, serialize_state
from models.io.versioned_json import check_format_version
from tests.support.data import REPOSITORY_ROOT

FIXTURES = REPOSITORY_ROOT / "tests/fixtures"
DEFAULT_ONLY = Routing(published=tuple("abcde")).promote_version("a")
BUNDLES = [Bundle({"acts/model.json": bytes([index])}) for index in range(2)]


def test_unknown_tenant_uses_the_default_route():
    routing = DEFAULT_ONLY.set_canary("b", 0.1).retire_version("c").promote_version("d", "acme")
    assert routing.resolve_route("other") == routing.resolve_route(None)
    assert routing.resolve_route("acme") == Route(current="d", retired=("c",))


def test_tenant_with_only_a_canary_follows_the_default_current_version():
    routing = DEFAULT_ONLY.set_canary("b", 0.1, "acme").promote_version("c").set_canary("d", 0.5)
    assert routing.resolve_route("acme") == Route(current="c", canary="b", canary_fraction=0.1)
    assert routing.set_canary("b", 0, "acme").list_tenants() == []


def test_last_rollback_returns_a_tenant_to_the_default():
    routing = DEFAULT_ONLY.promote_version("b", "acme").promote_version("c", "acme").roll_back("acme")
    assert routing.resolve_route("acme") == Route(current="b", retired=("c",))
    routing = routing.roll_back("acme")
    assert routing.resolve_route("acme") == Route(current="a", retired=("c", "b"))
    with pytest.raises(TurnstreamError, match="no version has been promoted for tenant 'acme'"):
        routing.roll_back("acme")


def test_tenant_can_retire_the_default_canary():
    routing = DEFAULT_ONLY.set_canary("b", 0.5).retire_version("b", "acme")
    assert routing.resolve_route("acme") == Route(current="a", retired=("b",))
    assert routing.canary == "b"


def test_transitions_never_change_another_tenant():
    rng = random.Random(0)
    routing = DEFAULT_ONLY
    tenants = [None, "acme", "globex"]
    for _ in range(3000):
        tenant = rng.choice(tenants)
        version = rng.choice(routing.published)
        transition, *arguments = rng.choice(
            [
                (routing.promote_version, version),
                (routing.set_canary, version, rng.choice([0, 0.5])),
                (routing.retire_version, version),
                (routing.roll_back,),
            ]
        )
        try:
            updated = transition(*arguments, tenant)
        except TurnstreamError:
            continue
        for other in tenants:
            route = updated.resolve_route(other)
            assert {route.current, route.canary}.isdisjoint(route.retired)
            inherits_change = tenant is None and not routing.get_route(other).current
            if other != tenant and not inherits_change:
                assert route == routing.resolve_route(other)
        routing = updated


def test_versions_that_a_tenant_requires_are_not_prunable():
    routing = DEFAULT_ONLY
    for version in "bcd":
        routing = routing.promote_version(version, "acme")
    routing = routing.set_canary("e", 0.1, "globex")
    assert routing.list_prunable_versions(0) == ["b"]
    assert routing.prune_version("b").get_route("acme").rollback_stack == ("c",)


@pytest.mark.parametrize("name", ["", " acme", "a\nb", "\x1b[2J", "a\u202eb", "\udc80", "x" * (MAX_TENANT_LENGTH + 1)])
def test_invalid_tenant_name_is_rejected_with_a_printable_message(name):
    with pytest.raises(TurnstreamError, match="a tenant name must have") as error:
        DEFAULT_ONLY.promote_version("b", name)
    assert str(error.value).isprintable()


def test_tenant_count_is_limited(monkeypatch):
    monkeypatch.setattr(routing_module, "MAX_TENANT_COUNT", 1)
    routing = DEFAULT_ONLY.promote_version("b", "acme").promote_version("c", "acme")
    with pytest.raises(TurnstreamError, match="limit of 1 tenants"):
        routing.promote_version("b", "globex")
    assert routing.remove_tenant("acme") == DEFAULT_ONLY


def test_only_entries_with_tenants_have_format_2(tmp_path):
    registry = Registry(str(tmp_path))
    registry.publish_bundle(BUNDLES[0])
    registry.publish_bundle(BUNDLES[1], tenant="acme")
    first_entry, second_entry = (path.read_bytes() for path in sorted(tmp_path.glob("routing/*.json")))
    released_entry = (FIXTURES / "format-1/samples/routing.json").read_bytes()
    assert list(orjson.loads(first_entry)) == list(orjson.loads(released_entry))
    check_format_version(first_entry, 1, "the entry")
    with pytest.raises(TurnstreamError, match="needs a newer turnstream"):
        check_format_version(second_entry, 1, "the entry")


def test_stored_entry_with_tenants_round_trips_byte_for_byte():
    data = (FIXTURES / "format-2/samples/routing.json").read_bytes()
    routing = msgspec.json.decode(data, type=Routing)
    assert routing.get_route("café") == Route(
        current="dddd", rollback_stack=("cccc",), canary="aaaa", canary_fraction=0.5, retired=("bbbb",)
    )
    assert msgspec.json.encode(routing) == data


def test_stored_state_has_no_tenant_until_one_is_set():
    state = deserialize_state((FIXTURES / "format-1/samples/state.bin").read_bytes())
    assert state.tenant is None
    state.tenant = "acme"
    assert deserialize_state(serialize_state(state)) == state


def test_current_with_a_tenant_name_resolves_to_its_version(tmp_path):
    registry = Registry(str(tmp_path))
    registry.publish_bundle(BUNDLES[0])
    registry.publish_bundle(BUNDLES[1], tenant="acme:fr")
    assert [resolve_bundle(name, str(tmp_path)) for name in ("current", "current:acme:fr")] == BUNDLES
    with pytest.raises(TurnstreamError, match="has no tenant 'acme'"):
        resolve_bundle("current:acme", str(tmp_path))
