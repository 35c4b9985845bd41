"""Collects the flux model of a file: bounds, objective, genes, subsystems and cross-references."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from app.formats.notation.gene_rules import extract_gene_ids
from models.core.hyperedges import Reaction
from models.core.hypergraph import Hypergraph
from models.core.nodes import Annotations


class ReactionAttributes(NamedTuple):
    """The attributes of a reaction other than its equation. An unspecified bound is NaN."""

    lower: float = math.nan
    upper: float = math.nan
    objective: float = 0.0
    gene_rule: str | None = None
    subsystem: str | None = None
    annotations: Annotations | None = None
    unbalanced: bool = False

    def reverse_direction(self) -> ReactionAttributes:
        """Return the attributes of the reaction with its sides swapped. Subtracting from 0.0 avoids negative zero."""
        return self._replace(lower=0.0 - self.upper, upper=0.0 - self.lower, objective=0.0 - self.objective)

    def get_allowed_directions(self, reversible: bool) -> tuple[bool, bool]:
        """Return whether the bounds allow `(backward, forward)` flux. `reversible` is used if `lower` is NaN."""
        backward = reversible or self.upper < 0 if math.isnan(self.lower) else self.lower < 0
        return backward, not self.upper <= 0

    def orient_reaction(self, reaction: Reaction) -> tuple[Reaction, bool]:
        """Return `reaction` in the direction that the bounds allow, and whether its sides were swapped."""
        backward, forward = self.get_allowed_directions(reaction.reversible)
        if backward and not forward:
            return Reaction(reaction.head, reaction.tail), True
        return Reaction(reaction.tail, reaction.head, backward), False


def get_reaction_attributes(hypergraph: Hypergraph) -> list[ReactionAttributes]:
    """Return the attributes of every hyperedge, with defaults for absent columns."""
    edge_count = len(hypergraph.edges)
    bounds = np.full((edge_count, 2), np.nan) if hypergraph.bounds is None else hypergraph.bounds
    columns = (
        bounds[:, 0].tolist(),
        bounds[:, 1].tolist(),
        [0.0] * edge_count if hypergraph.objective is None else hypergraph.objective.tolist(),
        hypergraph.gene_rules or [None] * edge_count,
        hypergraph.subsystems or [None] * edge_count,
        hypergraph.edge_annotations or [None] * edge_count,
        [False] * edge_count if hypergraph.unbalanced is None else hypergraph.unbalanced.tolist(),
    )
    return [ReactionAttributes(*values) for values in zip(*columns, strict=True)]


@dataclass
class FluxModelBuilder:
    reactions: dict[int, ReactionAttributes] = field(default_factory=dict)  # by row, in the stored direction
    maximise: bool = True
    gene_names: dict[str, str] = field(default_factory=dict)
    gene_annotations: dict[str, Annotations] = field(default_factory=dict)
    compartment_names: dict[str, str] = field(default_factory=dict)
    unsupported_constraints: list[str] = field(default_factory=list)
    declared_genes: list[str] = field(default_factory=list)

    def set_gene_attributes(self, gene: str, name: str | None, annotations: Annotations) -> None:
        self.declared_genes.append(gene)
        if name:
            self.gene_names[gene] = name
        if annotations:
            self.gene_annotations[gene] = annotations

    def _find_unreferenced_genes(self) -> list[str]:
        """Return the declared genes that have no name, no annotations and no rule, so that nothing else stores them."""
        genes = [
            gene for gene in self.declared_genes if gene not in self.gene_names and gene not in self.gene_annotations
        ]
        rules = (attributes.gene_rule or "" for attributes in self.reactions.values() if genes)
        referenced = {"", *extract_gene_ids(" ".join(rules))}
        return [gene for gene in genes if gene not in referenced]

    def attach_to_hypergraph(self, hypergraph: Hypergraph) -> Hypergraph:
        """Return a copy of `hypergraph` with the flux model fields set. A column with no values stays None."""
        fields: dict[str, Any] = {
            "maximise": self.maximise,
            "gene_names": self.gene_names | dict.fromkeys(self._find_unreferenced_genes(), ""),
            "gene_annotations": self.gene_annotations,
            "compartment_names": self.compartment_names,
            "unsupported_constraints": self.unsupported_constraints,
        }
        if self.reactions:
            defaults = ReactionAttributes()
            rows = [self.reactions.get(row, defaults) for row in range(len(hypergraph.edges))]
            lower, upper, objective, rules, subsystems, annotations, unbalanced = zip(*rows, strict=True)
            bounds = np.column_stack([lower, upper]).astype(np.float64)
            fields["bounds"] = None if np.isnan(bounds).all() else bounds
            fields["objective"] = np.array(objective, np.float64) if any(objective) else None
            fields["unbalanced"] = np.array(unbalanced, bool) if any(unbalanced) else None
            for name, column in ("gene_rules", rules), ("subsystems", subsystems), ("edge_annotations", annotations):
                fields[name] = [value or None for value in column] if any(column) else None
        return replace(hypergraph, **fields)
