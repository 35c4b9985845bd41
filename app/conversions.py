"""Conversions between files and stored hypergraphs. The API runs them in its reader processes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from app import formats
from app.formats import HyperedgeInput, ImportResult, NodeInput, ReadLimits, ReadOptions, Upload
from app.settings import MEGABYTE, Settings
from app.storage.new_hypergraph import NewHypergraph
from models.core.errors import UntrainableError
from models.core.hypergraph import AcceptedSuggestions, Hypergraph
from models.core.statistics import compute_statistics
from models.gapfilling.problem import has_stoichiometry
from models.learning.loss_history import read_loss_history
from models.learning.settings import TrainingSettings
from models.model import Model
from models.training import check_trainable

_FILLED_SUFFIX = " (filled)"


class UploadedFiles(NamedTuple):
    """Uploaded files and their read options."""

    file: Upload
    node_table: Upload | None
    options: ReadOptions

    def parse_files(self, limits: ReadLimits, parent_source: bytes | None = None) -> ImportResult:
        return formats.read_upload(self.file, self.options, limits, self.node_table, parent_source)


class ChildAdditions(NamedTuple):
    """What a child hypergraph adds to its parent."""

    accepted: AcceptedSuggestions | None = None
    hyperedges: Sequence[HyperedgeInput] = ()
    nodes: Sequence[NodeInput] = ()
    files: UploadedFiles | None = None


def get_read_limits(settings: Settings) -> ReadLimits:
    return ReadLimits(
        upload_bytes=int(settings.max_upload_mb * MEGABYTE),
        hyperedges=settings.max_hyperedges,
        hyperedge_size=settings.max_hyperedge_size,
        feature_width=settings.max_feature_width,
        json_depth=settings.max_json_depth,
    )


def import_hypergraph(files: UploadedFiles, limits: ReadLimits) -> NewHypergraph:
    return _prepare_for_storage(files.parse_files(limits))


def build_child_hypergraph(
    content: bytes, source: bytes | None, additions: ChildAdditions, limits: ReadLimits
) -> NewHypergraph:
    return _prepare_for_storage(_apply_additions(content, source, additions, limits))


def export_stored_hypergraph(
    content: bytes,
    source: bytes | None,
    name: str | None,
    export_format: formats.ExportFormat,
    medium: Mapping[str, float] | None = None,
) -> formats.ExportResult:
    return formats.export_hypergraph(Hypergraph.from_bytes(content), source, name, export_format, medium)


def list_export_losses(content: bytes, source: bytes | None) -> dict[formats.ExportFormat, list[str]]:
    return formats.list_export_losses(Hypergraph.from_bytes(content), source)


def export_with_additions(
    content: bytes,
    source: bytes | None,
    additions: ChildAdditions,
    limits: ReadLimits,
    name: str | None,
    export_format: formats.ExportFormat,
) -> formats.ExportResult:
    child = _apply_additions(content, source, additions, limits)
    return formats.export_hypergraph(child.hypergraph, child.source, name, export_format)


def inherit_parent_metadata(child: NewHypergraph, parent: Mapping[Any, Any], name: str | None) -> NewHypergraph:
    """Name `child`, and copy `format` and `columns` from the parent's report.

    Clients derive labels such as "reader" and "book" from those fields.
    """
    inherited = {key: parent["report"][key] for key in ("format", "columns") if key in parent["report"]}
    columns = child.columns | {"report": child.columns["report"] | inherited}
    return child._replace(columns=columns).with_name(name, derive_child_name(parent["name"]))


def derive_child_name(parent_name: str | None) -> str | None:
    return parent_name and parent_name.removesuffix(_FILLED_SUFFIX) + _FILLED_SUFFIX


def compute_hypergraph_columns(hypergraph: Hypergraph) -> dict[str, Any]:
    """Return the `hypergraphs` column values that are derived from `hypergraph`."""
    untrainable = None
    try:
        check_trainable(hypergraph, TrainingSettings())
    except UntrainableError as error:
        untrainable = str(error)
    return {
        "directed": hypergraph.directed,
        "metabolic": has_stoichiometry(hypergraph),
        "node_count": len(hypergraph.nodes),
        "hyperedge_count": len(hypergraph.edges),
        "untrainable": untrainable,
        "statistics": compute_statistics(hypergraph).model_dump(mode="json"),
    }


def compute_model_columns(model: Model) -> dict[str, Any]:
    """Return the `models` column values that are derived from `model`."""
    reports = {
        "evaluation": model.evaluation,
        "pool_report": model.pool_report,
        "reference_report": model.reference_report,
        "resolved_settings": model.settings.resolve_defaults(),
        "loss_history": read_loss_history(model.learned),
    }
    columns: dict[str, Any] = {name: report and report.model_dump(mode="json") for name, report in reports.items()}
    return columns | {"directed": model.directed}


def warm_up_parsers() -> None:
    """Load the kernels that file parsing needs."""
    for content in (b"hyperedge,node\ne,a\ne,b\n", b"a -> b"):
        import_hypergraph(UploadedFiles(Upload(content), None, ReadOptions()), ReadLimits())


def _apply_additions(
    content: bytes, source: bytes | None, additions: ChildAdditions, limits: ReadLimits
) -> ImportResult:
    accepted, hyperedges, nodes, files = additions
    imported = files.parse_files(limits, source) if files else None
    return formats.extend_hypergraph(
        Hypergraph.from_bytes(content), source, accepted, hyperedges, nodes, limits, imported
    )


def _prepare_for_storage(imported: ImportResult) -> NewHypergraph:
    columns = {"name": imported.name, "report": imported.report.model_dump(mode="json")}
    return NewHypergraph(
        columns | compute_hypergraph_columns(imported.hypergraph), imported.hypergraph.to_bytes(), imported.source
    )
