"""Real servers, started once for all the tests that need them."""

import os
from contextlib import closing

import pytest

from tests import harness
from tests.client import SHARED_CPU_ENV, ApiTestClient

_SERVICE_FIXTURES = {"service", "sqlite_service", "postgres_service", "restricted_service", "api"}


def pytest_configure(config):
    config.addinivalue_line("markers", "e2e: uses a real service process. Tests with a service fixture get it too.")
    config.addinivalue_line("markers", "storage: depends on the database's behaviour, so it also runs on Postgres.")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        backends = ["sqlite", "postgres"] if metafunc.definition.get_closest_marker("storage") else ["sqlite"]
        metafunc.parametrize("backend", backends, indirect=True, scope="session")


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(items):
    for item in items:
        if _SERVICE_FIXTURES.intersection(item.fixturenames):
            item.add_marker("e2e")


@pytest.fixture(scope="session")
def sqlite_service():
    with harness.run_service(SHARED_CPU_ENV) as service:
        yield service


@pytest.fixture(scope="session")
def service_url(sqlite_service):
    """The URL of a service with a worker and no API key."""
    return sqlite_service.url


@pytest.fixture(scope="session")
def postgres():
    if harness.find_postgres_bin_directory() is None:
        skip_or_fail = pytest.fail if os.environ.get("HYPERFILL_TEST_REQUIRE_POSTGRES") else pytest.skip
        skip_or_fail("Postgres is not installed, so this ran on SQLite only.")
    with harness.run_postgres() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def postgres_service(postgres):
    with harness.run_service(SHARED_CPU_ENV, postgres.create_database()) as service:
        yield service


@pytest.fixture(scope="session")
def backend(request):
    """The type of database: see `pytest_generate_tests`."""
    return request.param


@pytest.fixture(scope="session")
def new_database(backend, request, tmp_path_factory):
    """A function that creates an empty database of the current `backend` and returns its URL."""
    if backend == "postgres":
        return request.getfixturevalue("postgres").create_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('database')}/hyperfill.db"


@pytest.fixture(scope="session")
def service(backend, request):
    return request.getfixturevalue(f"{backend}_service")


@pytest.fixture(scope="session")
def api(service):
    with closing(ApiTestClient(service.url)) as client:
        yield client


@pytest.fixture(scope="session")
def trained_model(api):
    """The ready default model of the example in /docs. Tests must not delete it."""
    return api.wait_for_status(api.upload_hypergraph(train=True)["model"], "ready")
