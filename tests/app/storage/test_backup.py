import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests import harness
from tests.client import ApiTestClient


@pytest.mark.storage
def test_restored_backup_gives_same_predictions(backend, service, api, trained_model, new_database, tmp_path):
    restored_url = new_database()
    if backend == "sqlite":
        with closing(sqlite3.connect(service.database_url.removeprefix("sqlite:///"))) as database:
            database.execute("VACUUM INTO ?", [restored_url.removeprefix("sqlite:///")])
    else:
        bin_directory, dump = harness.find_postgres_bin_directory(), tmp_path / "hyperfill.dump"
        subprocess.run(
            [bin_directory / "pg_dump", "--format=custom", f"--file={dump}", service.database_url], check=True
        )
        subprocess.run([bin_directory / "pg_restore", "--no-owner", f"--dbname={restored_url}", dump], check=True)
    with (
        harness.run_service({"HYPERFILL_WORKERS": "0"}, restored_url, "/health") as restored_service,
        closing(ApiTestClient(restored_service.url)) as client,
    ):
        assert client.count_resources() == api.count_resources()
        assert client.get_predictions("/suggest", trained_model, limit=5) == api.get_predictions(
            "/suggest", trained_model, limit=5
        )
