import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from models.chemistry import compound_table
from models.chemistry.compound_table import (
    CompoundTableError,
    load_compound_table,
    normalise_id,
    normalise_name,
    open_compound_table,
)
from models.chemistry.molecules import compute_fingerprint

ROOT = Path(__file__).parents[3]


def run_python(program):
    return subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True).stdout


def write_stub_table(directory):
    np.save(directory / "canonical_rows.npy", np.arange(3))


def test_builder_opens_no_network_connection():
    """An audit hook fails on any socket use. Fingerprints are skipped, since they take most of the time."""
    program = """
import sys
def reject_sockets(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("network access:", event)
        raise OSError(event)
sys.addaudithook(reject_sockets)
from models.chemistry import table_builder
table_builder._build_structures = lambda entries: {}
print(len(table_builder.build_arrays()["energies"]))
"""
    assert run_python(program).split() == [str(len(load_compound_table()))]


def test_lookups_import_neither_equilibrator_nor_rdkit():
    load_compound_table()
    program = """
import sys
from models.chemistry.resolver import find_compounds
assert find_compounds("citric acid")
print(sorted({"equilibrator_api", "equilibrator_cache", "component_contribution", "rdkit"} & set(sys.modules)))
"""
    assert run_python(program).strip() == "[]"


def test_table_is_smaller_than_50_megabytes():
    assert sum(array.nbytes for array in load_compound_table().arrays.values()) < 50e6


def test_cached_fingerprints_match_rdkit():
    table = load_compound_table()
    for row in range(0, len(table), 200):
        if smiles := table.get_text("smiles", row):
            np.testing.assert_array_equal(table.get_fingerprint(row), compute_fingerprint(smiles))


def test_concurrent_callers_build_once(tmp_path, monkeypatch):
    builds = []
    monkeypatch.setattr(compound_table, "_run_builder", lambda path: (builds.append(path), write_stub_table(path)))
    threads = [threading.Thread(target=open_compound_table, args=(tmp_path / "table",)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(builds) == 1
    assert len(open_compound_table(tmp_path / "table")) == 3


def test_failed_build_is_reported_and_retried(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", "false")
        with pytest.raises(CompoundTableError, match="exit status 1"):
            open_compound_table(tmp_path / "table")
    monkeypatch.setattr(compound_table, "_run_builder", write_stub_table)
    assert len(open_compound_table(tmp_path / "table")) == 3
    assert not list(tmp_path.glob("*partial*"))


def test_unwritable_cache_directory_uses_temporary_table(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(compound_table, "_run_builder", write_stub_table)
    assert open_compound_table(tmp_path / "file" / "table").arrays["canonical_rows"].tolist() == [0, 1, 2]


def test_normalisation_ignores_punctuation_but_keeps_charges():
    assert normalise_id("26dap-LL") == normalise_id("26dap__LL")
    assert normalise_name("α-D-Glucose 6-phosphate") == normalise_name("alpha-d-glucose-6-phosphate")
    assert normalise_name("(+)-menthol") != normalise_name("(-)-menthol")
    assert normalise_name("Co2+") != normalise_name("CO2")
