"""Write de4df43.db.gz and de4df43.json: `python THIS_FILE HYPERFILL`, with the executable of commit de4df43."""

import gzip
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests import harness
from tests.client import FAST_SETTINGS, ApiTestClient

CANDIDATES = ["2pg <=> pep + h2o", "g6p <=> f6p", ["atp", "fum", "g6p"]]
FLUX_MODEL = {
    "id": "tiny",
    "metabolites": [{"id": "a_e", "compartment": "e"}, {"id": "a_c", "compartment": "c"}],
    "reactions": [
        {"id": "EX_a_e", "metabolites": {"a_e": -1}, "lower_bound": -7, "upper_bound": 1000},
        {
            "id": "T",
            "metabolites": {"a_e": -1, "a_c": 1},
            "lower_bound": 0,
            "upper_bound": 5,
            "gene_reaction_rule": "g1",
        },
        {"id": "GROW", "metabolites": {"a_c": -2}, "lower_bound": 0, "upper_bound": 1000, "objective_coefficient": 1},
    ],
}


def upload_file(api, name, content=None):
    file = (name, content or Path("examples", name).read_bytes())
    return api.request_json("POST", "/hypergraphs?train=false", 201, files={"file": file})["id"]


def write_models(api):
    ids = {"draft": upload_file(api, "draft.txt"), "cobra": upload_file(api, "tiny.json", json.dumps(FLUX_MODEL))}
    ids["sbml"] = upload_file(api, "tiny.xml", api.get(f"/hypergraphs/{ids['cobra']}/export?format=sbml").content)
    pool = upload_file(api, "pool.txt")
    for name, settings in {
        "auto": {"pool": pool, "seed": 3, "hidden_size": 8},
        "ugcn": FAST_SETTINGS | {"evaluate": True},
    }.items():
        ids[name] = api.wait_for_status(api.start_training(ids["draft"], **settings), "ready")["id"]
    api.request_json("DELETE", f"/hypergraphs/{pool}", 204)
    return {
        "ids": ids,
        "models": api.request_json("GET", "/models")["items"],
        "candidates": CANDIDATES,
        "ugcn_scores": api.get_predictions("/score", {"id": ids["ugcn"]}, candidates=CANDIDATES),
        "suggestions": [item["id"] for item in api.get_predictions("/suggest", {"id": ids["auto"]})],
    }


def main(executable):
    output = Path(__file__).parent
    with tempfile.TemporaryDirectory() as directory:
        url = f"sqlite:///{directory}/hyperfill.db"
        with harness.run_service({}, url, executable=executable) as service, closing(ApiTestClient(service.url)) as api:
            responses = write_models(api)
        with (
            harness.run_service({"HYPERFILL_WORKERS": "0"}, url, "/health", executable) as service,
            closing(ApiTestClient(service.url)) as api,
        ):
            responses["ids"]["queued"] = api.start_training(
                responses["ids"]["draft"], epochs=1, hidden_size=4, evaluate=False
            )["id"]
        with closing(sqlite3.connect(f"{directory}/hyperfill.db")) as database:
            database.execute("DELETE FROM workers")
            database.commit()
            database.execute("VACUUM INTO ?", [f"{directory}/compact.db"])
        (output / "de4df43.db.gz").write_bytes(gzip.compress(Path(directory, "compact.db").read_bytes(), mtime=0))
    (output / "de4df43.json").write_text(json.dumps(responses))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
