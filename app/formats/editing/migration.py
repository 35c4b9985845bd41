"""Upgrades a hypergraph from an earlier storage format, with what its stored source records."""

from dataclasses import replace

from app.formats.building.builder import HypergraphBuilder
from app.formats.building.flux_model import FluxModelBuilder, ReactionAttributes
from app.formats.editing.children import align_compartments
from app.formats.notation.gene_rules import normalise_gene_rule
from app.formats.sbml.reader import read_sbml
from app.formats.source import UNLIMITED, UploadSource
from models.core.arrays import unpack_arrays
from models.core.errors import InvalidInputError
from models.core.garbage_collection import pause_garbage_collection
from models.core.hyperedges import Hyperedges, Reaction
from models.core.hypergraph import FORMAT_VERSION, Hypergraph


def upgrade_hypergraph(content: bytes, source: bytes | None) -> tuple[bytes, bytes | None]:
    """Return `(content, source)` in the current format, unchanged if already current. Node and hyperedge indices are
    preserved.
    """
    if (version := unpack_arrays(content)[1]["version"]) >= FORMAT_VERSION:
        return content, source
    with pause_garbage_collection():
        hypergraph, new_source = Hypergraph.from_bytes(content), UploadSource.from_bytes(source)
        if new_source.has_dates:
            hypergraph = replace(hypergraph, time_unit="unix_seconds")
        if version == 1 and new_source.document_format == "sbml":
            hypergraph = _restore_from_document(hypergraph, new_source)
        elif version == 1 and source is not None:
            hypergraph = _restore_from_fluxes(hypergraph, unpack_arrays(source)[1]["fluxes"], new_source)
        return hypergraph.to_bytes(), new_source.to_bytes()


def _restore_from_fluxes(
    old_hypergraph: Hypergraph, fluxes: dict[str, tuple[float, float, float, str]], source: UploadSource
) -> Hypergraph:
    """Restore from `fluxes`, where format 1 stored the bounds, objective and genes of COBRA JSON, YAML and tables as
    written.
    """
    model = FluxModelBuilder()
    for row, (lower, upper, objective, genes) in fluxes.items():
        attributes = ReactionAttributes(lower, upper, objective, normalise_gene_rule(genes))
        if attributes.orient_reaction(Reaction({}, {}))[1]:
            attributes = attributes.reverse_direction()
            source.reversed_rows.add(int(row))
        model.reactions[int(row)] = attributes
    return model.attach_to_hypergraph(old_hypergraph)


def _restore_from_document(old_hypergraph: Hypergraph, source: UploadSource) -> Hypergraph:
    """Restore from the SBML document, which contains the first nodes and reactions. A child's additions
    are unchanged.
    """
    builder = HypergraphBuilder(UNLIMITED, "sbml")
    try:
        read_sbml(source.get_document(), builder, source.gzipped)
        reparsed = builder.build_result(parent=old_hypergraph).hypergraph
    except InvalidInputError:  # a bound depends on an assignment that cannot be evaluated: leave them unset
        return old_hypergraph
    source.reversed_rows = builder.source.reversed_rows
    added_node_count = len(old_hypergraph.nodes) - len(reparsed.nodes)
    annotations = reparsed.nodes.annotations and [*reparsed.nodes.annotations, *[None] * added_node_count]
    nodes = align_compartments(replace(old_hypergraph.nodes, annotations=annotations), len(reparsed.nodes))
    # Use the reparsed reactions, since an initial assignment may set a coefficient or a direction.
    edges = Hyperedges.concatenate([reparsed.edges, old_hypergraph.edges.select_rows(slice(len(reparsed.edges), None))])
    return builder.flux_model.attach_to_hypergraph(replace(old_hypergraph, nodes=nodes, edges=edges))
