"""Shared fixtures and the automatic `slow` marker.

Kafka clients and torch are imported on demand, so that a run of one unit test file starts quickly.
"""

from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from deploy.servers import KafkaServer, RedisServer, find_free_port
from models.bundles.bundle import load_bundle
from models.bundles.starters import list_starters, load_starter
from tests.support.servers import run_server

SLOW_DIRECTORIES = [Path(__file__).parent / name for name in ("integration", "faults")]
SLOW_FIXTURES = {"broker", "redis_server", "trained_bundles"}

pytest.register_assert_rewrite("tests.support.assertions")


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects tests
def pytest_collection_modifyitems(items):
    for item in items:
        is_in_slow_directory = any(item.path.is_relative_to(directory) for directory in SLOW_DIRECTORIES)
        # `fixturenames` includes transitive dependencies, so this covers `environment` and `bundle` too.
        if is_in_slow_directory or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_generate_tests(metafunc):
    if {"bundle", "trained_bundles"} <= set(metafunc.fixturenames):
        from tests.support.bundles import BUNDLE_KINDS

        metafunc.parametrize("bundle", [*list_starters(), *BUNDLE_KINDS], indirect=True, scope="session")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    properties = {"log.cleaner.backoff.ms": "500"}
    with run_server(
        KafkaServer(tmp_path_factory.mktemp("kafka"), find_free_port(), find_free_port(), properties)
    ) as server:
        yield server


@pytest.fixture
def redis_server(tmp_path):
    with run_server(RedisServer(tmp_path / "redis", find_free_port())) as server:
        yield server


@pytest.fixture
def environment(broker, redis_server, tmp_path):
    from tests.support.environment import IntegrationEnvironment

    with closing(IntegrationEnvironment(broker, redis_server, tmp_path)) as environment:
        yield environment


@pytest.fixture(scope="session")
def trained_bundles(tmp_path_factory, worker_id):
    """Return a function that trains the bundle of a given kind, at most once across all test processes."""
    from tests.support.bundles import train_bundle

    base_directory = tmp_path_factory.getbasetemp()
    shared_directory = base_directory if worker_id == "master" else base_directory.parent

    @cache
    def get_bundle(kind):
        directory = shared_directory / f"bundle-{kind}"
        with FileLock(f"{directory}.lock"):
            if not directory.exists():
                train_bundle(kind, tmp_path_factory.mktemp(kind)).save(directory)
        return load_bundle(directory)

    return get_bundle


@pytest.fixture(scope="session")
def bundle(request, trained_bundles):
    """Return each starter and each kind of trained bundle in turn; see `pytest_generate_tests`."""
    return load_starter(request.param) if request.param in list_starters() else trained_bundles(request.param)
