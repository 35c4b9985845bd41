"""Soak test with concurrent clients, on SQLite and on Postgres: `python -m benchmarks.soak [SECONDS]`.

Count server errors and sample memory under a mix of uploads, training, scoring and deletes. Then time a single score
with and without concurrent training. The hypergraphs are synthetic.
"""

import argparse
import http.client
import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from random import Random
from typing import Any

import numpy as np
import psutil

from tests import harness

CLIENT_COUNT = 32
_MAX_HYPERGRAPHS_PER_CLIENT = 2


class SoakClient:
    """Minimal HTTP client, so that most CPU time is left to the service."""

    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=600)
        self.statuses: Counter[int] = Counter()

    def request_json(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        content = None if body is None else json.dumps(body).encode()
        self._connection.request(method, path, content, {"Content-Type": "application/json"})
        response = self._connection.getresponse()
        response_body: dict[str, Any] = json.loads(response.read() or b"{}")
        self.statuses[response.status] += 1
        return response_body

    def close(self) -> None:
        self._connection.close()


def generate_node_sets(rng: Random, count: int, node_count: int) -> list[list[str]]:
    """Generate `count` node sets whose members are close on a ring, which gives a learnable signal."""
    starts = (rng.randrange(node_count) for _ in range(count))
    return [
        [f"n{(start + step) % node_count}" for step in rng.sample(range(20), rng.randint(2, 6))] for start in starts
    ]


def simulate_user(url: str, seed: int, shared_model: str, deadline: float) -> tuple[Counter[int], int]:
    """Send random requests until `deadline`. Return the status counts and the number of scores from own models."""
    rng, client, hypergraph_ids, own_score_count = Random(seed), SoakClient(url), list[str](), 0
    while time.monotonic() < deadline:
        (action,) = rng.choices(["upload", "train", "score mine", "score", "list"], [2, 1, 10, 80, 7])
        candidates = generate_node_sets(rng, rng.choice([1, 1, 10, 200]), 200)
        if action == "upload" or not hypergraph_ids:
            created = client.request_json(
                "POST", "/hypergraphs?train=false", {"hyperedges": generate_node_sets(rng, 400, 200)}
            )
            hypergraph_ids += [created["id"]] if "id" in created else []
            if len(hypergraph_ids) > _MAX_HYPERGRAPHS_PER_CLIENT:
                client.request_json("DELETE", f"/hypergraphs/{hypergraph_ids.pop(0)}")
        elif action == "train":
            settings = {"method": rng.choice(["auto", "ugcn"]), "epochs": 5, "evaluate": False}
            client.request_json("POST", f"/hypergraphs/{hypergraph_ids[-1]}/models", settings)
        elif action == "score mine":
            own_score_count += "results" in client.request_json(
                "POST", "/score", {"hypergraph": rng.choice(hypergraph_ids), "candidates": candidates}
            )
        elif action == "score":
            client.request_json("POST", "/score", {"model": shared_model, "candidates": candidates})
        else:
            client.request_json("GET", rng.choice(["/hypergraphs", f"/models?hypergraph={hypergraph_ids[0]}"]))
        time.sleep(rng.uniform(0, 0.2))
    for hypergraph in hypergraph_ids:
        client.request_json("DELETE", f"/hypergraphs/{hypergraph}")
    client.close()
    return client.statuses, own_score_count


def read_rss_megabytes(service: harness.RunningService) -> float:
    api = psutil.Process(service.process.pid)
    return float(sum(process.memory_info().rss for process in [api, *api.children(recursive=True)]) / 2**20)


def run_soak_test(service: harness.RunningService, model: str, seconds: float) -> dict[str, object]:
    deadline, memory = time.monotonic() + seconds, []
    with ThreadPoolExecutor(CLIENT_COUNT) as threads:
        users = [threads.submit(simulate_user, service.url, seed, model, deadline) for seed in range(CLIENT_COUNT)]
        for _ in range(5):
            time.sleep(seconds / 5)
            memory.append(read_rss_megabytes(service))
    statuses = sum((user.result()[0] for user in users), Counter[int]())
    log = service.log.read_text()
    return {
        "Requests": statuses.total(),
        "Answers by status": ", ".join(f"{status}: {count}" for status, count in sorted(statuses.items())),
        "5xx answers": sum(count for status, count in statuses.items() if status >= 500),
        '"database is locked" in the log': log.count("database is locked"),
        "Models trained meanwhile": sum("Model " in line and " is ready" in line for line in log.splitlines()) - 1,
        "Scores from those models": sum(user.result()[1] for user in users),
        "MB in all processes, after each fifth": ", ".join(f"{size:.0f}" for size in memory),
    }


def measure_p99_ms(action: Callable[[], object], count: int = 3000) -> float:
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return float(np.percentile(seconds, 99)) * 1000


def measure_latency(client: SoakClient, hypergraph: str, model: str) -> dict[str, object]:
    request_score = partial(
        client.request_json, "POST", "/score", {"model": model, "candidates": [["n1", "n3", "n4", "n8"]]}
    )
    idle_ms = measure_p99_ms(request_score)
    job = client.request_json(
        "POST", f"/hypergraphs/{hypergraph}/models", {"method": "ugat", "recipe": "paper", "epochs": 99_999}
    )
    get_status = partial(client.request_json, "GET", f"/models/{job['id']}")
    harness.wait_until(lambda: get_status()["progress"] > 0)
    training_ms = measure_p99_ms(request_score)
    if get_status()["status"] != "running":
        raise RuntimeError("Training finished before the latency measurement ended.")
    return {
        "p99 of one score, idle": f"{idle_ms:.2f} ms",
        "p99 while a model trains": f"{training_ms:.2f} ms ({training_ms / idle_ms:.1f} times)",
    }


def benchmark_database(database_url: str | None, seconds: float) -> dict[str, object]:
    with harness.run_service(database_url=database_url) as service:
        with closing(SoakClient(service.url)) as client:
            created = client.request_json(
                "POST", "/hypergraphs", {"hyperedges": generate_node_sets(Random(-1), 2500, 1800)}
            )
            model = client.request_json("GET", f"/models/{created['model']['id']}?wait=600")["id"]
        metrics = run_soak_test(service, model, seconds)
        with closing(SoakClient(service.url)) as client:
            return metrics | measure_latency(client, created["id"], model)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=300, help="for each database")
    seconds = parser.parse_args().seconds
    sqlite = benchmark_database(None, seconds)
    with harness.run_postgres() as cluster:
        postgres = benchmark_database(cluster.create_database(), seconds)
    print(f"| {CLIENT_COUNT} clients for {seconds:g} s | SQLite | Postgres |\n| --- | --- | --- |")
    for row in sqlite:
        print(f"| {row} | {sqlite[row]} | {postgres[row]} |")
    return bool(sqlite["5xx answers"] or postgres["5xx answers"])


if __name__ == "__main__":
    sys.exit(main())
