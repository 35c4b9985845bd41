import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from app.settings import Settings
from app.storage import models
from app.storage.database import Database
from app.storage.jobs import MODELS
from tests import harness
from tests.client import FAST_SETTINGS, SHARED_CPU_ENV, ApiTestClient
from tests.harness import wait_until

WORKER_TIMEOUT_SECONDS = 2
SHORT_TIMEOUT_ENV = SHARED_CPU_ENV | {
    "HYPERFILL_WORKER_TIMEOUT_SECONDS": str(WORKER_TIMEOUT_SECONDS),
    "HYPERFILL_WORKERS": "0",
}


@pytest.fixture(scope="session")
def model_content(sqlite_service):
    with ApiTestClient(sqlite_service.url) as api:
        model = api.wait_for_status(api.start_training(api.upload_hypergraph()["id"], **FAST_SETTINGS), "ready")
    with Database(Settings(database_url=sqlite_service.database_url)).open_connection() as connection:
        return models.read_model_content(connection, model["id"])


@dataclass
class ScriptedWorker:
    process: subprocess.Popen
    log: Path

    def send_command(self, command):
        self.log.with_suffix(f".{command}").touch()

    def wait_until_training(self):
        wait_until(self.log.with_suffix(".training").exists)
        self.log.with_suffix(".training").unlink()

    def wait_until_logged(self, text):
        wait_until(lambda: text in self.log.read_text())


class Deployment:
    """A database, and the processes that a test starts on it."""

    def __init__(self, url, directory, stack):
        self.url, self._directory, self._stack, self._worker_count = url, directory, stack, 0
        self.database = Database(Settings(database_url=url))
        stack.callback(self.database.engine.dispose)

    def start_service(self, until="/health", **env):
        service = self._stack.enter_context(harness.run_service(SHORT_TIMEOUT_ENV | env, self.url, until))
        return service, self._stack.enter_context(closing(ApiTestClient(service.url)))

    def start_worker(self):
        self._worker_count += 1
        log = self._directory / f"worker{self._worker_count}.log"
        command = [sys.executable, str(Path(__file__).with_name("scripted_worker.py")), log.stem]
        return ScriptedWorker(
            self._stack.enter_context(harness.run_process(command, self.url, SHORT_TIMEOUT_ENV, log)), log
        )

    def get_model_row(self, model):
        with self.database.open_connection() as connection:
            return dict(MODELS.get_row(connection, model["id"]))


@pytest.fixture
def deployment_factory(tmp_path, model_content):
    @contextmanager
    def create_deployment(url):
        (tmp_path / "model.bin").write_bytes(model_content)
        with ExitStack() as stack:
            yield Deployment(url, tmp_path, stack)

    return create_deployment


@pytest.fixture(scope="session")
def workerless_service(new_database):
    with harness.run_service(SHORT_TIMEOUT_ENV, new_database(), ready_path="/health") as service:
        yield service


@pytest.fixture(scope="session")
def api(workerless_service):
    """A client of a service that has no workers."""
    with closing(ApiTestClient(workerless_service.url)) as client:
        yield client


@pytest.fixture
def deployment(deployment_factory, workerless_service):
    with deployment_factory(workerless_service.database_url) as deployment:
        yield deployment


@pytest.fixture
def hypergraph(api):
    hypergraph_id = api.upload_hypergraph()["id"]
    yield hypergraph_id
    api.delete(f"/hypergraphs/{hypergraph_id}")
