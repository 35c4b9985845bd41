"""Write abf26d2.db.gz and abf26d2.json: `python THIS_FILE HYPERFILL`, with the executable of commit abf26d2."""

import gzip
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests import harness
from tests.client import SHARED_CPU_ENV, ApiTestClient

OUTPUT_DIRECTORY = Path(__file__).parent
SMALL_NETWORK = {"epochs": 2, "hidden_size": 4}
REACTIONS = ["2pg <=> pep + h2o", "g6p <=> f6p", ["atp", "fum", "g6p"]]


def upload_example(api, name, **options):
    file = (name, (OUTPUT_DIRECTORY.parents[3] / "examples" / name).read_bytes())
    return api.request_json("POST", "/hypergraphs?train=false", 201, files={"file": file}, data=options)["id"]


def populate_database(api):
    """Store a model of each kind and a fill. Return the responses that later versions must reproduce."""
    draft, pool = upload_example(api, "draft.txt"), upload_example(api, "pool.txt")
    loans = upload_example(api, "loans.csv", node_column="reader", hyperedge_column="book")
    first, second = (node["id"] for node in api.request_json("GET", f"/hypergraphs/{loans}/nodes?limit=2")["items"])
    scores = []
    for hypergraph, candidates, settings in (
        (draft, REACTIONS, {"pool": pool, "references": [pool], **SMALL_NETWORK}),
        (draft, REACTIONS, {"method": "ugcn", **SMALL_NETWORK}),
        (draft, REACTIONS, {"method": "dgat", **SMALL_NETWORK}),
        (draft, REACTIONS, {"method": "dgcn", "recipe": "paper", "evaluate": False, **SMALL_NETWORK}),
        (draft, [["atp", "fum"]], {"method": "hne", "hidden_size": 4, "evaluate": False}),
        (loans, [[first, second]], {"target": "future", "horizon": "90 days", "epochs": 3}),  # `epochs` was ignored
    ):
        model = api.wait_for_status(api.start_training(hypergraph, **settings), "ready")
        results = api.get_predictions("/score", model, candidates=candidates)
        scores.append({"model": model["id"], "candidates": candidates, "scores": [item["score"] for item in results]})
    fill = api.request_json("POST", "/fills?wait=240", 202, json={"model": scores[0]["model"], "top": 3})
    paths = [f"/models/{item['model']}" for item in scores] + [f"/fills/{fill['id']}"]
    paths += [f"/hypergraphs/{hypergraph}" for hypergraph in (draft, loans, fill["hypergraph"])]
    return {"scores": scores, "resources": {path: api.request_json("GET", path) for path in paths}}


def main(executable):
    with tempfile.TemporaryDirectory() as directory:
        with (
            harness.run_service(SHARED_CPU_ENV, f"sqlite:///{directory}/original.db", executable=executable) as service,
            closing(ApiTestClient(service.url)) as api,
        ):
            responses = populate_database(api)
        with closing(sqlite3.connect(f"{directory}/original.db")) as database:
            database.execute("VACUUM INTO ?", [f"{directory}/compact.db"])
        content = Path(directory, "compact.db").read_bytes()
    (OUTPUT_DIRECTORY / "abf26d2.db.gz").write_bytes(gzip.compress(content, mtime=0))
    (OUTPUT_DIRECTORY / "abf26d2.json").write_text(json.dumps(responses))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
