import pytest

from models.bundles.routing import Routing
from models.errors import TurnstreamError, UnknownVersionError

PUBLISHED = Routing(published=tuple("abcde"))
PROMOTED = PUBLISHED.promote_version("a").promote_version("b").promote_version("c")


def select_canary_conversations(fraction):
    routing = PUBLISHED.set_canary("b", fraction)
    return {index for index in range(4000) if routing.get_route(None).is_routed_to_canary(str(index))}


def test_rollback_skips_retired_versions():
    routing = PROMOTED.retire_version("b").roll_back()
    assert (routing.current, routing.retired) == ("a", ("b", "c"))
    assert routing.roll_back().current is None
    assert routing.promote_version("c").retired == ("b",)


def test_rollback_retires_the_canary_first():
    routing = PUBLISHED.promote_version("a").set_canary("b", 0.1).roll_back()
    assert (routing.current, routing.canary, routing.retired) == ("a", None, ("b",))


def test_raising_canary_fraction_only_adds_conversations():
    small_sample = select_canary_conversations(0.1)
    large_sample = select_canary_conversations(0.5)
    assert small_sample < large_sample
    assert (len(small_sample), len(large_sample)) == pytest.approx((400, 2000), rel=0.15)


@pytest.mark.parametrize(("keep_count", "expected"), [(0, ["a", "e"]), (1, ["a"]), (9, [])])
def test_current_canary_and_rollback_target_are_not_prunable(keep_count, expected):
    assert PROMOTED.set_canary("d", 0.5).list_prunable_versions(keep_count) == expected


def test_current_version_cannot_be_pruned():
    with pytest.raises(TurnstreamError, match="version c is now in use"):
        PROMOTED.prune_version("c")


def test_current_version_cannot_be_retired():
    with pytest.raises(TurnstreamError, match="version c is current"):
        PROMOTED.retire_version("c")


def test_pruned_version_cannot_be_promoted():
    routing = PROMOTED.prune_version("a")
    with pytest.raises(UnknownVersionError, match="has no version `a`"):
        routing.promote_version("a")
