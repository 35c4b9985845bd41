"""File readers and writers. Each family of formats has a package, and all readers feed the same builder."""

from app.formats.ambiguity import AmbiguousInputError, FileInterpretation
from app.formats.building.builder import ImportResult
from app.formats.building.report import ImportReport
from app.formats.editing.children import extend_hypergraph
from app.formats.editing.migration import upgrade_hypergraph
from app.formats.native.reader import to_candidates
from app.formats.native.schemas import HyperedgeInput, HypergraphInput, NodeInput, SideInput
from app.formats.options import ReadLimits, ReadOptions, Upload
from app.formats.reading import read_upload
from app.formats.writing.exports import ExportFormat, ExportResult, export_hypergraph, list_export_losses
from hyperfill_shared.safe_csv import write_csv

__all__ = [
    "AmbiguousInputError",
    "ExportFormat",
    "ExportResult",
    "FileInterpretation",
    "HyperedgeInput",
    "HypergraphInput",
    "ImportReport",
    "ImportResult",
    "NodeInput",
    "ReadLimits",
    "ReadOptions",
    "SideInput",
    "Upload",
    "export_hypergraph",
    "extend_hypergraph",
    "list_export_losses",
    "read_upload",
    "to_candidates",
    "upgrade_hypergraph",
    "write_csv",
]
