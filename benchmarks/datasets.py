"""Load the public data sets with the service's readers."""

from pathlib import Path

from app.formats import ReadLimits, ReadOptions, Upload, read_upload
from benchmarks.measurement import find_data_file
from models.core.hypergraph import Hypergraph


def read_hypergraph(data_directory: Path, name: str) -> Hypergraph:
    path = find_data_file(data_directory, name)
    columns = {"node_column": "PATRON_ID", "hyperedge_column": "ISBN"} if name == "book-readers" else {}
    return read_upload(
        Upload(path.read_bytes(), path.name), ReadOptions.model_validate(columns), ReadLimits()
    ).hypergraph
