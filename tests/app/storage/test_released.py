"""Backward compatibility with the databases that the releases de4df43 and abf26d2 wrote."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import alembic.command
import pytest
import sqlalchemy as sa

from app.jobs.inputs import load_hypergraph
from app.settings import Settings
from app.startup import open_database
from app.storage import chunks, models
from app.storage.database import Database
from app.storage.schema import build_alembic_config
from tests import harness
from tests.client import SHARED_CPU_ENV, ApiTestClient

FIXTURE_DIRECTORY = Path(__file__).with_name("released")
RELEASED = json.loads((FIXTURE_DIRECTORY / "de4df43.json").read_text())
IDS = RELEASED["ids"]


def extract_database(directory, release="de4df43"):
    (directory / "released.db").write_bytes(gzip.decompress((FIXTURE_DIRECTORY / f"{release}.db.gz").read_bytes()))
    return directory / "released.db"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    url = f"sqlite:///{extract_database(tmp_path_factory.mktemp('released'))}"
    with harness.run_service(SHARED_CPU_ENV, url, "/health") as service, closing(ApiTestClient(service.url)) as client:
        yield client


def is_superset(actual, expected):
    """Return whether `actual` contains every field of `expected` with the same value, recursively."""
    if isinstance(expected, dict):
        return all(key in actual and is_superset(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_superset, actual, expected, strict=False))
    return actual == expected


@pytest.mark.e2e
def test_abf26d2_database_keeps_resources_and_scores(tmp_path):
    expected = json.loads((FIXTURE_DIRECTORY / "abf26d2.json").read_text())
    url, env = f"sqlite:///{extract_database(tmp_path, 'abf26d2')}", {"HYPERFILL_WORKERS": "0"}
    with harness.run_service(env, url, "/health") as service, closing(ApiTestClient(service.url)) as api:
        for path, resource in expected["resources"].items():
            assert is_superset(api.request_json("GET", path), resource), path
        upgraded = [api.request_json("GET", path) for path in expected["resources"] if path.startswith("/hypergraphs")]
        derived = [(item["metabolic"], item["statistics"]["time_unit"]) for item in upgraded]
        assert derived == [(True, None), (False, "unix_seconds"), (True, None)]
        for query in expected["scores"]:
            model_file = api.get(f"/models/{query['model']}/file").content
            for model in {"id": query["model"]}, api.request_json("POST", "/models", 201, content=model_file):
                results = api.get_predictions("/score", model, candidates=query["candidates"])
                assert [item["score"] for item in results] == pytest.approx(query["scores"], abs=1e-6)


def test_released_model_keeps_its_fields(api):
    (expected,) = (model for model in RELEASED["models"] if model["id"] == IDS["ugcn"])
    assert expected["evaluation"]
    assert is_superset(api.get_model(expected), expected)


def test_released_gnn_weights_give_same_scores(api):
    scores = api.get_predictions("/score", {"id": IDS["ugcn"]}, candidates=RELEASED["candidates"])
    assert [item["score"] for item in scores] == pytest.approx([item["score"] for item in RELEASED["ugcn_scores"]])


def test_outdated_model_is_retrained_at_startup_without_its_pool(api):
    (before,) = (model for model in RELEASED["models"] if model["id"] == IDS["auto"])
    after = api.wait_for_status(before, "ready")
    assert after["finished_at"] != before["finished_at"]
    assert after["settings"]["seed"] == 3
    assert is_superset(after["pool_report"], before["pool_report"])
    assert {item["id"] for item in api.get_predictions("/suggest", after)} == set(RELEASED["suggestions"])


def test_released_queued_job_runs(api):
    api.wait_for_status({"id": IDS["queued"]}, "ready")


@pytest.mark.storage
def test_upgrade_restores_flux_data_on_both_databases(new_database, tmp_path):
    settings = Settings(database_url=new_database())
    copy_rows(extract_database(tmp_path), Database(settings))
    database = open_database(settings)
    with database.open_connection() as connection:
        for name in ("cobra", "sbml"):
            hypergraph = load_hypergraph(lambda function, *args: function(connection, *args), IDS[name])
            assert hypergraph.bounds.tolist() == [[-7, 1000], [0, 5], [0, 1000]]
            assert (hypergraph.objective.tolist(), hypergraph.gene_rules) == ([0, 0, 1], [None, "g1", None])
        large_content = models.read_model_content(connection, IDS["ugcn"])
        assert (len(large_content), large_content[-3:]) == (chunks.CHUNK_BYTES + 3, b"end")
    database.engine.dispose()


def copy_rows(sqlite_path, database):
    """Copy the rows of `sqlite_path` into `database` at revision 0001, with one blob larger than a chunk."""
    with closing(sqlite3.connect(sqlite_path)) as source, database.begin_schema_transaction() as connection:
        source.execute(
            "UPDATE model_contents SET content = ? WHERE id = ?", [bytes(chunks.CHUNK_BYTES) + b"end", IDS["ugcn"]]
        )
        source.row_factory = sqlite3.Row
        alembic.command.upgrade(build_alembic_config(connection), "0001")
        for name in ("hypergraphs", "hypergraph_contents", "models", "model_contents"):
            table = sa.Table(name, sa.MetaData(), autoload_with=connection)
            connection.execute(table.insert(), [dict(row) for row in source.execute(f"SELECT * FROM {name}")])
    database.engine.dispose()
