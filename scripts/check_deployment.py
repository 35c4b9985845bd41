"""Check the Dockerfile and docker-compose.yml without a Docker engine: `python -m scripts.check_deployment`.

Run it as root on Debian, with Compose 2.24 or later, iproute2 and postgresql. It runs the compose file's commands,
environment and health checks as processes, in a separate network namespace. With `--image` it first builds the
Dockerfile, which requires buildah and debootstrap, and the processes then run inside that image as its user.
"""

import argparse
import ctypes
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import httpx

from scripts.images import ROOT, ContainerImage, build_image, create_host_image
from tests.harness import START_TIMEOUT_SECONDS, find_postgres_bin_directory, wait_until

_CLONE_NEWNET = 0x40000000


def check_condition(condition: object, description: str) -> None:
    """Print `description` with its result, and exit with status 1 if `condition` is false."""
    print(f"{'ok    ' if condition else 'FAILED'} {description}", flush=True)
    if not condition:
        sys.exit(1)


def load_compose_services() -> dict[str, Any]:
    """Validate docker-compose.yml and return its resolved services."""
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]

    def run_compose_config(**variables: str) -> subprocess.CompletedProcess[str]:
        command = [*compose, "--env-file", os.devnull, "config", "--format", "json"]
        environment = {"PATH": os.environ["PATH"], **variables}
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    required_variables = {"POSTGRES_PASSWORD": f"@:/#{secrets.token_hex()}", "HYPERFILL_API_KEY": secrets.token_hex()}
    for name in required_variables:
        rejected = run_compose_config(**{other: value for other, value in required_variables.items() if other != name})
        check_condition(rejected.returncode and name in rejected.stderr, f"compose has no default for {name}")
    accepted = run_compose_config(**required_variables)
    check_condition(accepted.returncode == 0, f"compose accepts the file {accepted.stderr}")
    services: dict[str, Any] = json.loads(accepted.stdout)["services"]
    return services


@contextmanager
def run_postgres(service: dict[str, Any], directory: Path) -> Iterator[None]:
    """Run Postgres as the postgres image would with the environment of `service`."""
    bin_directory, settings = find_postgres_bin_directory(), service["environment"]
    check_condition(bin_directory, "Postgres is installed")
    directory.mkdir()
    shutil.chown(directory, "nobody")
    (directory / "password").write_text(settings["POSTGRES_PASSWORD"])
    user = f"--username={settings['POSTGRES_USER']}"

    def run_program(program: str, *arguments: str) -> None:
        environment = {"PGDATA": "data", "PGPASSWORD": settings["POSTGRES_PASSWORD"]}
        command = [f"{bin_directory}/{program}", *arguments]
        subprocess.run(command, env=environment, cwd=directory, user="nobody", check=True, stdout=subprocess.DEVNULL)

    run_program("initdb", user, "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync")
    run_program("pg_ctl", "start", "--wait", "--log=log", "--options=-p 5432 -c unix_socket_directories=''")
    try:
        run_program("createdb", user, "--host=127.0.0.1", settings["POSTGRES_DB"])
        run_program(*service["healthcheck"]["test"][1:])
        check_condition(True, "Postgres requires the password, and passes its health check")
        yield
    finally:
        run_program("pg_ctl", "stop", "--mode=immediate")


class ServiceContainer:
    """A service's process with its own host name, and with `postgres` in its /etc/hosts."""

    def __init__(self, name: str, service: dict[str, Any], image: ContainerImage, directory: Path) -> None:
        self.name, self._service, self._image, self._directory = name, service, image, directory
        self.log_path = directory / f"{name}.log"
        self.process = self._start_process([*image.entrypoint, *service["command"]])

    def is_healthy(self) -> bool:
        if self.process.poll() is not None:
            check_condition(False, f"{self.name} runs:\n{self.log_path.read_text()[-3000:]}")
        return self.run_health_check()

    def run_health_check(self) -> bool:
        return (
            self._start_process(self._service.get("healthcheck", {}).get("test", self._image.health_check)[1:]).wait()
            == 0
        )

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(20)

    def _start_process(self, command: list[str]) -> subprocess.Popen[bytes]:
        command_prefix = self._image.build_command_prefix(
            self.name, self._directory / "hosts", self._service["environment"]
        )
        with self.log_path.open("ab") as log:
            return subprocess.Popen([*command_prefix, *command], cwd=self._directory, stdout=log, stderr=log)


def check_reaction_requests(client: httpx.Client) -> None:
    """Use the compound table and the catalogue, on cobra's E. coli core model."""
    model_file = resources.files("cobra") / "data/textbook.xml.gz"
    hypergraph_id = client.post("/hypergraphs", files={"file": model_file.read_bytes()}).json()["id"]
    query = {"hypergraph": hypergraph_id, "reactions": ["adp + fdp -> atp + f6p"]}
    response = client.post("/direction?wait=600", json=query)
    check_condition(response.is_success and response.json()["results"][0]["delta_g"], "a reaction has a Gibbs energy")
    fill = client.post("/fills?wait=600", json={"hypergraph": hypergraph_id, "top": 3}).json()
    check_condition(fill.get("added"), f"a fill from the catalogue adds reactions {fill.get('error') or ''}")


def run_deployment_checks(services: dict[str, Any], image: ContainerImage, directory: Path) -> None:
    check_condition(ctypes.CDLL(None).unshare(_CLONE_NEWNET) == 0, "a network namespace was made (this needs root)")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    (directory / "hosts").write_text("127.0.0.1 localhost postgres\n")
    api_key, url = services["api"]["environment"]["HYPERFILL_API_KEY"], "http://127.0.0.1:8000"
    client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {api_key}"}, timeout=None, trust_env=False)

    with run_postgres(services["postgres"], directory / "postgres"), ExitStack() as stack:

        def start_container(name: str) -> ServiceContainer:
            container = ServiceContainer(name, services[name.partition("-")[0]], image, directory)
            stack.callback(container.process.kill)
            return container

        containers = api, first_worker, second_worker = (
            start_container("api"),
            start_container("worker-1"),
            start_container("worker-2"),
        )
        for container in containers:
            wait_until(container.is_healthy, START_TIMEOUT_SECONDS)
        wait_until(lambda: client.get("/ready").is_success, START_TIMEOUT_SECONDS)
        check_condition(client.get("/ready").json()["workers"] == 2, "all three start at once on an empty database")
        check_condition(httpx.get(f"{url}/hypergraphs", trust_env=False).status_code == 401, "the API requires the key")
        check_condition("<html" in client.get("/").text, "the page is served")

        created = client.post("/hypergraphs", files={"file": (ROOT / "examples/draft.txt").read_bytes()}).json()
        query = {"hypergraph": created["id"], "candidates": ["2pg <=> pep + h2o"]}
        response = client.post("/score?wait=600", json=query).json()
        check_condition(0 <= response["results"][0]["score"] <= 1, "a worker trains a model that the API serves")
        check_reaction_requests(client)

        check_condition(first_worker.stop() == 0, "a worker stops cleanly at SIGTERM")
        check_condition(
            not first_worker.run_health_check() and second_worker.run_health_check(),
            "its health check then fails, and the other's passes",
        )
        check_condition(
            api.stop() == 0 and not api.run_health_check(), "the API stops cleanly, and its health check then fails"
        )
        api = start_container("api")
        wait_until(api.is_healthy, START_TIMEOUT_SECONDS)
        check_condition(
            client.post("/score", json=query).json() == response, "a restarted API returns the same response"
        )
        check_condition(api.stop() == second_worker.stop() == 0, "the remaining services stop cleanly")
        logs = "".join(container.log_path.read_text() for container in containers)
        password = services["postgres"]["environment"]["POSTGRES_PASSWORD"]
        check_condition(api_key not in logs and password not in logs, "no log contains the key or the password")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", action="store_true", help="build the Dockerfile, and run the services inside it")
    parser.add_argument("--torch", choices=["cpu", "cuda"], default="cpu", help="the image's build of PyTorch")
    arguments, services = parser.parse_args(), load_compose_services()
    with tempfile.TemporaryDirectory(prefix="hyperfill-deployment-") as name:
        directory = Path(name)
        directory.chmod(0o755)
        if not arguments.image:
            run_deployment_checks(services, create_host_image(), directory)
            return
        image = build_image(directory, arguments.torch)
        check_condition(image.user not in ("", "0", "root"), f"the image builds, and runs as user {image.user}")
        has_cpu_torch = any(image.root.glob("opt/hyperfill/lib/*/site-packages/torch-*+cpu.dist-info"))
        check_condition(has_cpu_torch == (arguments.torch == "cpu"), f"it has the {arguments.torch} build of torch")
        cache_files = image.list_cache_files()
        run_deployment_checks(services, image, directory)
        new_files = sorted(path.name for path in image.list_cache_files() - cache_files)
        check_condition(cache_files and not new_files, f"its {len(cache_files)} cache files sufficed: new {new_files}")


if __name__ == "__main__":
    main()
