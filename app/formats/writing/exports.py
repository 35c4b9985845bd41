"""Exports a stored hypergraph to a file format."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from app.formats.cobra.writer import write_cobra_json, write_cobra_yaml
from app.formats.editing.flux_edits import apply_medium
from app.formats.fill_inputs.cobra_media import from_cobra_medium, map_cobra_ids
from app.formats.hif import write_hif
from app.formats.native.writer import write_native_json
from app.formats.sbml.writer import write_sbml
from app.formats.source import UploadSource
from app.formats.tables.writer import write_table
from app.formats.writing.export_warnings import build_export_warnings
from models.core.garbage_collection import pause_garbage_collection
from models.core.hypergraph import Hypergraph

ExportFormat = Literal["json", "hif", "csv", "sbml", "cobra", "yaml"]
_WRITERS = {
    "json": (write_native_json, "application/json", "json"),
    "hif": (write_hif, "application/json", "hif.json"),
    "csv": (write_table, "text/csv; charset=utf-8", "csv"),
    "sbml": (write_sbml, "application/sbml+xml", "xml"),
    "cobra": (write_cobra_json, "application/json", "json"),
    "yaml": (write_cobra_yaml, "application/yaml", "yml"),
}


class ExportResult(NamedTuple):
    content: bytes
    media_type: str
    extension: str  # without a leading dot
    losses: list[str]  # warnings about data that the format cannot represent


def export_hypergraph(
    hypergraph: Hypergraph,
    source: bytes | None,
    name: str | None,
    format: ExportFormat,
    medium: Mapping[str, float] | None = None,
) -> ExportResult:
    """Serialise `hypergraph` in `format`, reusing the uploaded document in `source` if it has that format.

    `medium`, the maximum uptake by exchange id, is applied to the bounds first.
    """
    write_content, media_type, extension = _WRITERS[format]
    with pause_garbage_collection():
        upload_source = UploadSource.from_bytes(source)
        if medium is not None:
            medium = from_cobra_medium(medium, map_cobra_ids(hypergraph, upload_source))
            hypergraph = apply_medium(hypergraph, upload_source, medium)
        content = write_content(hypergraph, upload_source, name)
        return ExportResult(content, media_type, extension, build_export_warnings(hypergraph, upload_source, format))


def list_export_losses(hypergraph: Hypergraph, source: bytes | None) -> dict[ExportFormat, list[str]]:
    """Return the `losses` of each format in which `hypergraph` can be exported, without exporting it."""
    upload_source, edges = UploadSource.from_bytes(source), hypergraph.edges
    formats = get_args(ExportFormat) if edges.directed[edges.sizes > 0].all() else ("json", "hif", "csv")
    return {format: build_export_warnings(hypergraph, upload_source, format) for format in formats}
